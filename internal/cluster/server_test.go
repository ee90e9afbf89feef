package cluster

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func capturing(ports string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: payments}
	pod.Annotations = map[string]string{v1alpha1.AnnotationCapturedInbound: ports}
	pod.Spec.InitContainers = []corev1.Container{{Name: v1alpha1.ProxyContainer}, {Name: v1alpha1.CaptureContainer}}
	return pod
}

func TestAPodThatOutstaysItsGracePeriodIsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, ip := NewStore(), netip.MustParseAddr("10.244.0.7")
		pod := &corev1.Pod{ObjectMeta: payments, Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: ip.String()}}}}
		pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(30 * time.Second)))
		store.setPod(pod)
		announced := make(chan Change, 1)
		store.OnChange(func(change Change) { announced <- change })

		time.Sleep(30 * time.Second)
		if got := store.Identify(ip).String(); got != "shop/default" {
			t.Errorf("while it drains it is %q", got)
		}
		if change := <-announced; !slices.Contains(change.Clients, ip) || store.Identify(ip) != (spec.Caller{}) {
			t.Errorf("afterwards it is %q, by %+v", store.Identify(ip), change)
		}
		store.deletePod(pod)

		leader := NewStore()
		leader.setPod(pod)
		if leader.Identify(ip) != (spec.Caller{}) || len(store.ipExpiries)+len(leader.ipExpiries) > 0 {
			t.Errorf("a new leader takes it for %q, or a timer is left", leader.Identify(ip))
		}
	})
}

func TestServerPoliciesPastAPodsBoundAreLeftOutAndSaySo(t *testing.T) {
	store := NewStore()
	store.setPod(capturing("1,2,3,4"))
	store.setService(&corev1.Service{ObjectMeta: payments, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: payments.Labels}})
	for i, size := range []int{MaxInboundBytes / 3, MaxInboundBytes / 3, MaxInboundBytes / 3, 1} {
		match := resolve.Policy{Namespace: "shop", Name: fmt.Sprint(i + 1), Server: true}
		match.Target = resolve.Target{Namespace: "shop", Service: "payments", Port: resolve.Port{Number: uint16(i + 1)}}
		store.Publish(match, spec.Policy{Name: match.Key(), UID: strings.Repeat("u", size)})
	}
	var sent []uint16
	for _, port := range store.Inbound(resolve.Caller{Namespace: "shop", Name: "payments"}) {
		sent = append(sent, port.Binding.Port)
	}
	if !slices.Equal(sent, []uint16{1, 2, 4}) || !store.Reach("shop/3").Pods[0].LeftOut || store.Reach("shop/4").Pods[0].LeftOut {
		t.Errorf("sent ports %v, and the third reaches %+v", sent, store.Reach("shop/3"))
	}
}
