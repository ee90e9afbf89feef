package workload

import (
	"errors"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

const (
	keyInject  = v1alpha1.AnnotationInject
	keyPorts   = v1alpha1.AnnotationSkipPorts
	keyInbound = v1alpha1.AnnotationInboundPorts
	keyCopied  = v1alpha1.AnnotationCopied
)

type annotations = map[string]string

func TestPlanTemplate(t *testing.T) {
	injected := annotations{keyInject: "true", keyCopied: `{"fusebox.dev/inject":"true"}`}
	pod := &corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}}}}
	for _, c := range []struct {
		name                string
		own, template, want annotations
		declared            bool
		problem             string
	}{
		{name: "copies only ours", own: annotations{keyInject: "true", "team": "a"}, want: injected},
		{
			name: "removes the copy", template: annotations{keyInject: "true", keyCopied: injected[keyCopied], "team": "a"},
			want: annotations{"team": "a"},
		},
		{
			name: "follows a change", own: annotations{keyInject: "false"}, template: injected,
			want: annotations{keyInject: "false", keyCopied: `{"fusebox.dev/inject":"false"}`},
		},
		{
			name: "restores a lost copy", own: annotations{keyInject: "true"}, template: annotations{keyCopied: injected[keyCopied]},
			want: injected,
		},
		{name: "keeps the user's", template: annotations{keyInject: "true"}, want: annotations{keyInject: "true"}},
		{
			name: "does not adopt the user's", own: annotations{keyInject: "true"}, template: annotations{keyInject: "true"},
			want: annotations{keyInject: "true"},
		},
		{
			name: "does not overwrite the user's", own: annotations{keyInject: "true"}, template: annotations{keyInject: "false"},
			want: annotations{keyInject: "false"}, problem: "the pod template has its own value",
		},
		{
			name: "gives up an edited copy", template: annotations{keyInject: "enabled", keyCopied: injected[keyCopied]},
			want: annotations{keyInject: "enabled"},
		},
		{name: "gives up a declared copy", template: injected, declared: true, want: annotations{keyInject: "true"}},
		{
			name: "does not roll for a declaration alone", own: annotations{keyInject: "true"}, template: injected, declared: true,
			want: injected,
		},
		{
			name: "a typing mistake changes nothing", own: annotations{keyInject: "ture"}, template: injected, want: injected,
			problem: `cannot be "ture"`,
		},
		{name: "one bad value holds back the rest", own: annotations{keyInject: "true", keyPorts: "x"}, problem: "nothing is copied"},
		{name: "a bad value does not hold back removal", own: annotations{keyPorts: "x"}, template: injected, problem: `"x" is not a port`},
		{
			name: "copies a port's name", own: annotations{keyInbound: "http"}, want: annotations{
				keyInbound: "http", keyCopied: `{"fusebox.dev/inbound-ports":"http"}`,
			},
		},
		{
			name: "a name that no port has changes nothing", own: annotations{keyInject: "true", keyInbound: "htp"}, template: injected,
			want: injected, problem: `no container has a TCP port named "htp"`,
		},
		{
			name: "a value that clashes with the template's own changes nothing", own: annotations{keyInbound: "80"},
			template: annotations{v1alpha1.AnnotationCapture: "env"}, want: annotations{v1alpha1.AnnotationCapture: "env"},
			problem: "remove one of the two",
		},
		{
			name: "an unknown key is named", own: annotations{keyInject: "true", "fusebox.dev/skip-port": "1"}, want: injected,
			problem: "ignoring fusebox.dev/skip-port,",
		},
		{
			name: "so is one on the template", template: annotations{"fusebox.dev/mode": "env"},
			want: annotations{"fusebox.dev/mode": "env"}, problem: "on the pod template, ignoring fusebox.dev/mode",
		},
		{
			name: "a damaged record claims nothing", template: annotations{keyInject: "true", keyCopied: "{"},
			want: annotations{keyInject: "true"},
		},
		{
			name: "a record cannot claim other keys", template: annotations{"team": "a", keyCopied: `{"team":"a"}`},
			want: annotations{"team": "a"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			declared := func(string) bool { return c.declared }
			p := planTemplate(c.own, c.template, pod, declared)
			if !maps.Equal(p.template, c.want) {
				t.Errorf("got %v, want %v", p.template, c.want)
			}
			err := errors.Join(p.problems...)
			if (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
				t.Errorf("problems: %v, want %q", err, c.problem)
			}
			if again := planTemplate(c.own, p.template, pod, declared); !maps.Equal(again.template, p.template) {
				t.Errorf("a second pass gives %v", again.template)
			}
		})
	}
}
