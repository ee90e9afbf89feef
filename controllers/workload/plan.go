package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/webhook"
)

// A plan is the annotations that a pod template should have, and what to tell the user.
type plan struct {
	template map[string]string
	problems problems
}

// problems are the mistakes in a workload's annotations. They print as one line.
type problems []error

func (p problems) Error() string {
	messages := make([]string, len(p))
	for i, problem := range p {
		messages[i] = problem.Error()
	}
	return strings.Join(messages, "; ")
}

// planTemplate decides what to copy from a workload's own annotations to its template's.
// declared reports whether the user's manifest itself puts a key on the template.
func planTemplate(own, template map[string]string, pod *corev1.PodSpec, declared func(key string) bool) plan {
	p := plan{template: map[string]string{}}
	maps.Copy(p.template, template)
	copied := copiesIn(template)
	badValue := cmp.Or(webhook.CheckValues(own, pod), checkCombined(own, template, copied, pod))

	for _, key := range webhook.Settings() {
		wanted, isWanted := own[key]
		current, isPresent := template[key]
		recorded, isRecorded := copied[key]
		isUntouchedCopy := isRecorded && recorded == current
		ownedByUser := isPresent && (!isUntouchedCopy || declared(key))
		switch {
		case ownedByUser:
			// Dropping the record alone would roll the pods for nothing, so that waits until it matters.
			if !isWanted || recorded != current {
				delete(copied, key)
			}
			if isWanted && wanted != current {
				p.problems = append(p.problems,
					fmt.Errorf("%s is not copied, because the pod template has its own value: remove one of the two", key))
			}
		case !isWanted:
			delete(p.template, key)
			delete(copied, key)
		case badValue == nil: // a typing mistake must not roll the pods, and least of all into losing their sidecars
			p.template[key], copied[key] = wanted, wanted
		}
	}

	delete(p.template, v1alpha1.AnnotationCopied)
	if len(copied) > 0 {
		record, _ := json.Marshal(copied) // a map of strings always encodes
		p.template[v1alpha1.AnnotationCopied] = string(record)
	}

	if badValue != nil {
		p.problems = append(p.problems, fmt.Errorf("nothing is copied to the pod template, because %w", badValue))
	}
	if err := webhook.CheckNames(own); err != nil {
		p.problems = append(p.problems, err)
	}
	for _, err := range []error{webhook.CheckValues(p.template, pod), webhook.CheckNames(p.template)} {
		if err != nil {
			p.problems = append(p.problems, fmt.Errorf("on the pod template, %w", err))
		}
	}
	return p
}

// checkCombined returns an error if the workload's settings cannot go with those that the user wrote on the template.
func checkCombined(own, template, copied map[string]string, pod *corev1.PodSpec) error {
	users := maps.Clone(template)
	maps.DeleteFunc(users, func(key, value string) bool { return copied[key] == value })
	if len(own) == 0 || webhook.CheckValues(users, pod) != nil {
		return nil // The template's own mistakes are reported separately.
	}
	together := maps.Clone(own)
	maps.Copy(together, users)
	return webhook.CheckValues(together, pod)
}

// copiesIn returns what a template's record says was copied. The record holds values as well as
// keys, so that a copy that the user has since edited is known to be theirs. A damaged one claims nothing.
func copiesIn(template map[string]string) map[string]string {
	var record map[string]string
	copied := map[string]string{}
	if json.Unmarshal([]byte(template[v1alpha1.AnnotationCopied]), &record) != nil {
		return copied
	}
	for _, key := range webhook.Settings() {
		if value, isRecorded := record[key]; isRecorded {
			copied[key] = value
		}
	}
	return copied
}
