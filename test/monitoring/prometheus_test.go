//go:build linux

package monitoring_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type podMonitor struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		NamespaceSelector   struct{ Any bool }
		Selector            metav1.LabelSelector
		PodMetricsEndpoints []struct{ Port string }
	}
}

type target struct {
	Namespace, Pod string
	Port           int32
}

// discover finds what the PodMonitors select, since Debian builds Prometheus without Kubernetes' discovery.
func (c *cluster) discover() (found []target) {
	for _, monitor := range documents[podMonitor]("monitoring/podmonitors.yaml") {
		selector, err := metav1.LabelSelectorAsSelector(&monitor.Spec.Selector)
		Expect(err).NotTo(HaveOccurred())
		within := &client.ListOptions{LabelSelector: selector}
		if !monitor.Spec.NamespaceSelector.Any {
			within.Namespace = monitor.Metadata.Namespace
		}
		var pods corev1.PodList
		Expect(c.Client.List(ctx, &pods, within)).To(Succeed())
		for _, pod := range pods.Items {
			for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				for _, port := range container.Ports {
					if slices.Contains(monitor.Spec.PodMetricsEndpoints, struct{ Port string }{port.Name}) {
						found = append(found, target{pod.Namespace, pod.Name, port.ContainerPort})
					}
				}
			}
		}
	}
	return found
}

// prometheus is the address of a running Prometheus.
type prometheus string

// startPrometheus scrapes each target at the address of its pod's stand-in, with the labels that a PodMonitor gives.
func startPrometheus(targets []target, addresses map[string]string) prometheus {
	config := []byte("global: {scrape_interval: 1s}\nscrape_configs:\n- job_name: fusebox\n  static_configs:\n")
	for _, t := range targets {
		config = fmt.Appendf(config, "  - {targets: [%q], labels: {namespace: %s, pod: %s}}\n", addresses[t.Pod], t.Namespace, t.Pod)
	}
	address := freeAddress()
	start("prometheus", "--config.file", tempFile(config), "--storage.tsdb.path", GinkgoT().TempDir(), "--web.listen-address", address)
	return prometheus(address)
}

type sample struct {
	Metric map[string]string
	Value  [2]json.RawMessage
}

func (p prometheus) query(expression string) ([]sample, error) {
	response, err := http.PostForm("http://"+string(p)+"/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []sample }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return nil, err
	}
	if answer.Error != "" {
		return nil, StopTrying(answer.Error)
	}
	return answer.Data.Result, nil
}

// values fails for a result that Grafana would draw as a gap.
func (p prometheus) values(expression string) (values []float64, err error) {
	samples, err := p.query(expression)
	for _, s := range samples {
		text, _ := strconv.Unquote(string(s.Value[1]))
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return nil, errors.New("a value is " + text)
		}
		values = append(values, value)
	}
	return values, err
}
