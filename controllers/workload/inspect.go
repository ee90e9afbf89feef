package workload

import (
	"errors"
	"maps"
	"reflect"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/webhook"
)

func (k kind) plan(object client.Object) plan {
	template := templateOf(object)
	p := planTemplate(object.GetAnnotations(), template.Annotations, &template.Spec,
		func(key string) bool { return k.declares(object, key) })
	optsInByLabel, _ := webhook.Wanted(object.GetLabels(), nil)
	isAnnotated := p.template[v1alpha1.AnnotationInject] != ""
	if optsInByLabel && !isAnnotated && len(p.problems) == 0 {
		p.problems = append(p.problems, errors.New(v1alpha1.AnnotationInject+" is a label on this workload: make it an annotation"))
	}
	return p
}

// Inspect reports whether a Deployment, StatefulSet, DaemonSet or CronJob has annotations that are
// yet to be copied to its template. The error is that of its BadAnnotation Event.
func Inspect(object client.Object) (pending bool, err error) {
	k := kinds[slices.IndexFunc(kinds, func(k kind) bool { return reflect.TypeOf(k.empty()) == reflect.TypeOf(object) })]
	p := k.plan(object)
	pending = !maps.Equal(p.template, templateOf(object).Annotations)
	if err := webhook.CheckNamespace(object.GetNamespace()); err != nil && pending {
		return false, err
	}
	if len(p.problems) > 0 {
		return pending, p.problems
	}
	return pending, nil
}
