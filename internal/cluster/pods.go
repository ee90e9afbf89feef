package cluster

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/controlplane/stats"
)

// lapseDelay is how long past its grace period a pod may still be running: the kubelet starts late, and adds two seconds.
const lapseDelay = 5 * time.Second

// Workload returns what a pod belongs to, unless it has ended or is not known yet.
func (s *Store) Workload(pod types.UID) (stats.Workload, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	workload, known := s.workloads[pod]
	return workload, known
}

func (s *Store) setPod(pod *corev1.Pod) {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		s.deletePod(pod)
		return
	}
	s.update(func() Change {
		change := Change{Change: s.index.SetPod(s.watchForLapse(pod))}
		s.workloads[pod.UID] = stats.WorkloadOf(pod)
		if before, known := s.callers[pod.UID]; !known || !maps.Equal(before.Labels, pod.Labels) {
			s.callers[pod.UID] = resolve.Caller{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels}
			change.Caller = pod.UID
		}
		return change
	})
}

func (s *Store) deletePod(pod *corev1.Pod) {
	s.update(func() Change {
		s.cancelLapse(pod)
		delete(s.callers, pod.UID)
		delete(s.workloads, pod.UID)
		return Change{Change: s.index.DeletePod(client.ObjectKeyFromObject(pod).String()), Caller: pod.UID}
	})
}

// watchForLapse converts a pod, and takes its identity away when its grace period is over. On a lost
// node nothing else would: its object stays as it is while its address goes back to the pool.
func (s *Store) watchForLapse(pod *corev1.Pod) resolve.Pod {
	s.cancelLapse(pod)
	current := podOf(pod)
	if pod.DeletionTimestamp == nil {
		return current
	}
	lapsed := current
	lapsed.Lapsed = true
	left := time.Until(pod.DeletionTimestamp.Add(lapseDelay))
	if left <= 0 {
		return lapsed
	}
	var timer *time.Timer
	timer = time.AfterFunc(left, func() {
		s.update(func() Change {
			if s.lapses[pod.UID] != timer {
				return Change{}
			}
			return Change{Change: s.index.SetPod(lapsed)}
		})
	})
	s.lapses[pod.UID] = timer
	return current
}

func (s *Store) cancelLapse(pod *corev1.Pod) {
	if timer := s.lapses[pod.UID]; timer != nil {
		timer.Stop()
		delete(s.lapses, pod.UID)
	}
}
