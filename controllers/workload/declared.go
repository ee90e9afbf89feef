package workload

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

// declares reports whether a manifest applied to the workload puts key on the pod template. Moving
// an annotation there from the workload changes nothing in the template, so only the record of
// the apply shows it. Ownership gained by an update proves nothing: `kubectl rollout undo` takes it all.
func (k kind) declares(object client.Object, key string) bool {
	path := slices.Concat(k.templatePath, []string{"metadata", "annotations"})
	// A manifest that also has the fusebox.dev/copied annotation was exported from the cluster, so its keys may be our copies.
	declaredIn := func(manifest []byte, fieldPrefix string) bool {
		return hasField(manifest, fieldPrefix, append(path, key)) &&
			!hasField(manifest, fieldPrefix, append(path, v1alpha1.AnnotationCopied))
	}
	if declaredIn([]byte(object.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), "") {
		return true
	}
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Operation == metav1.ManagedFieldsOperationApply && entry.FieldsV1 != nil &&
			declaredIn(entry.FieldsV1.GetRawBytes(), "f:")
	})
}

func hasField(document []byte, fieldPrefix string, path []string) bool {
	var content unstructured.Unstructured
	if json.Unmarshal(document, &content.Object) != nil {
		return false
	}
	fields := make([]string, len(path))
	for i, name := range path {
		fields[i] = fieldPrefix + name
	}
	_, found, _ := unstructured.NestedFieldNoCopy(content.Object, fields...)
	return found
}
