package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/config/crd"
	"github.com/fusebox-operator/fusebox/internal/controlplane/overview"
)

var oldestKubernetes = version.MajorMinor(1, 30)

// versions only warns of releases that differ, since they are made to mix. It is a fault once a rule goes unenforced.
func (e *exam) versions(ctx context.Context, c *Check) {
	c.summarize("Kubernetes %s, plugin %s", e.Kubernetes.GitVersion, e.Plugin)
	if server, err := version.ParseGeneric(e.Kubernetes.GitVersion); err == nil && server.LessThan(oldestKubernetes) {
		c.add(Fault, "", "Fusebox needs Kubernetes "+oldestKubernetes.String()+" or newer", "upgrade the cluster")
	}
	e.schema(ctx, c)
	e.unenforced(c, Fault, "some sidecars are too old for it", v1alpha1.ReasonPartlyEnforced, v1alpha1.ReasonRulesRejected)
	if fleet, answered := e.askLeader(c); answered {
		e.releases(c, fleet)
	}
}

func (e *exam) releases(c *Check, fleet overview.Sidecars) {
	c.summarize("operator %s", fleet.Version)
	if fleet.Version != e.Plugin {
		c.add(Warning, "", fmt.Sprintf("the plugin is %s and the operator %s", e.Plugin, fleet.Version), "use the plugin of the operator's release")
	}
	pods, _ := e.pods() // Without them, the cure is only less exact.
	byName := map[string]*corev1.Pod{}
	for _, pod := range pods {
		byName[podName(pod)] = pod
	}
	for _, sidecar := range fleet.Sidecars {
		if name := "pod " + sidecar.Namespace + "/" + sidecar.Name; sidecar.Version != fleet.Version {
			c.add(Warning, name, fmt.Sprintf("the sidecar is %s and the operator %s", cmp.Or(sidecar.Version, "of an unknown release"), fleet.Version),
				"when it suits you, "+recreate(cmp.Or(byName[name], &corev1.Pod{})))
		}
	}
}

// schema catches a CRD that an upgrade left behind, whose unknown fields the API server refuses or drops.
func (e *exam) schema(ctx context.Context, c *Check) {
	own, err := crd.Policy()
	if !c.could("read the plugin's own CRD", err) {
		return
	}
	var stored unstructured.Unstructured
	stored.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	var installed apiextensionsv1.CustomResourceDefinition
	if err = e.API.Get(ctx, client.ObjectKeyFromObject(own), &stored); err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &installed)
	}
	if !c.could("get customresourcedefinitions", client.IgnoreNotFound(err)) {
		return
	}
	for _, served := range installed.Spec.Versions {
		if served.Name != own.Spec.Versions[0].Name || served.Schema == nil {
			continue
		}
		if lacking := lackingFields("", own.Spec.Versions[0].Schema.OpenAPIV3Schema, served.Schema.OpenAPIV3Schema); len(lacking) > 0 {
			c.add(Warning, "", fmt.Sprintf("the CRD is older than the plugin: it lacks %s, such as %s", count(len(lacking), "field"), strings.TrimPrefix(lacking[0], ".")),
				"apply the CRD of the operator's release, if it has not been")
		}
	}
}

func lackingFields(path string, wanted, found *apiextensionsv1.JSONSchemaProps) (lacking []string) {
	if wanted.Items != nil && found.Items != nil {
		return lackingFields(path+"[]", wanted.Items.Schema, found.Items.Schema)
	}
	for _, name := range slices.Sorted(maps.Keys(wanted.Properties)) {
		if field, present := found.Properties[name]; present {
			lacking = append(lacking, lackingFields(path+"."+name, new(wanted.Properties[name]), &field)...)
		} else {
			lacking = append(lacking, path+"."+name)
		}
	}
	return lacking
}
