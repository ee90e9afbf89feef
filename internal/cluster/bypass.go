package cluster

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fusebox-operator/fusebox/controllers/bypass"
)

// Bypass returns the cluster-wide bypass, as every published policy carries it.
func (s *Store) Bypass() bypass.Switch {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.bypass
}

func (s *Store) setConfigMap(config *corev1.ConfigMap) {
	if client.ObjectKeyFromObject(config) == bypass.Key {
		s.setBypass(bypass.Of(config))
	}
}

func (s *Store) deleteConfigMap(config *corev1.ConfigMap) {
	if client.ObjectKeyFromObject(config) == bypass.Key {
		s.setBypass(bypass.Switch{})
	}
}

func (s *Store) setBypass(next bypass.Switch) {
	s.update(func() Change {
		if reflect.DeepEqual(s.bypass, next) {
			return Change{}
		}
		s.bypass = next
		for key, last := range s.published {
			s.published[key] = s.complete(last.match, last.rules)
		}
		return Change{Bypass: true}
	})
}
