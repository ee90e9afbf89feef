package stats

import (
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Workload is what a person would call a set of pods.
type Workload struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

// A CronJob's Jobs are named for the minute of their run, counted from 1970. That tells it from a date, which starts with 20.
var scheduled = regexp.MustCompile(`^(.+)-(?:29|[3-9][0-9])[0-9]{6}$`)

// WorkloadOf returns a pod's workload, from its name, labels and owner references. It goes by the names that
// Deployments and CronJobs give to what they own, which spares the operator a watch on ReplicaSets and Jobs.
func WorkloadOf(pod metav1.Object) Workload {
	namespace, owner := pod.GetNamespace(), metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return Workload{namespace, "Pod", pod.GetName()}
	}
	switch owner.Kind {
	case "ReplicaSet":
		if name, found := strings.CutSuffix(owner.Name, "-"+pod.GetLabels()["pod-template-hash"]); found {
			return Workload{namespace, "Deployment", name}
		}
	case "Job":
		if match := scheduled.FindStringSubmatch(owner.Name); match != nil {
			return Workload{namespace, "CronJob", match[1]}
		}
	}
	return Workload{namespace, owner.Kind, owner.Name}
}
