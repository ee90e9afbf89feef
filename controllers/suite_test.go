package controllers_test

import (
	"context"
	"net/netip"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/yaml"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/controllers"
	"github.com/fusebox-operator/fusebox/internal/cluster"
	"github.com/fusebox-operator/fusebox/internal/cluster/resolve"
	"github.com/fusebox-operator/fusebox/internal/controlplane/reports"
	"github.com/fusebox-operator/fusebox/internal/testenv"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestPolicyReconciler(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Policy reconciler")
}

var (
	env *testenv.Env
	ctx = context.Background()
	// Each spec has its own namespace and leader.
	namespace string
	leader    *replica
)

var _ = BeforeSuite(func() {
	// This CRD checks no connectTimeout, as another release's might not, so that an Invalid policy can be stored.
	env = testenv.Start(func(environment *envtest.Environment) {
		fields := environment.CRDs[0].Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties
		lax := fields["connectTimeout"]
		lax.XValidations = nil
		fields["connectTimeout"] = lax
	})
})

var _ = BeforeEach(func() {
	namespace = newNamespace()
	leader = startLeader()
	leader.serveLongAgo()
})

// replica is the reconciler with its two stores. Specs stand where the feed does.
type replica struct {
	rules   *cluster.Store
	reports *reports.Store
	stop    func()
}

func startLeader() *replica {
	GinkgoHelper()
	mgr, err := manager.New(env.Config, manager.Options{
		Scheme:     env.Scheme,
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	Expect(err).NotTo(HaveOccurred())
	r := &replica{rules: cluster.NewStore(), reports: reports.NewStore()}
	Expect(controllers.SetupPolicy(mgr, r.rules, r.reports)).To(Succeed())

	running, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(running) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		Expect(<-ended).To(Succeed())
	})
	DeferCleanup(r.stop)
	Expect(mgr.GetCache().WaitForCacheSync(running)).To(BeTrue())
	Expect(r.rules.Load(running, mgr.GetCache())).To(Succeed())
	return r
}

// serveLongAgo ends the time that sidecars have to return.
func (r *replica) serveLongAgo() { r.reports.StartServing(time.Now().Add(-time.Hour)) }

// bound is the policy in force for calls from the spec's namespace to an address, or nil.
func (r *replica) bound(address netip.AddrPort) func() *spec.Policy {
	return func() *spec.Policy { return r.rules.Bind(resolve.Caller{Namespace: namespace}, address).Policy }
}

// sidecar is a pod's stream, subscribed to one address.
type sidecar struct {
	*reports.Connection
	bound cluster.Bound
}

func (r *replica) open(pod *corev1.Pod) *reports.Connection {
	return r.reports.Connect(reports.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})
}

// connect connects a sidecar that calls nothing.
func (r *replica) connect(pod *corev1.Pod) { r.open(pod).Report(spec.Report{}) }

// call connects a pod's sidecar, binds it once the address has a policy, and reports the circuit's state.
func (r *replica) call(pod *corev1.Pod, address netip.AddrPort, state spec.State) *sidecar {
	GinkgoHelper()
	s := &sidecar{Connection: r.open(pod)}
	Eventually(func() *spec.Policy {
		s.bound = r.rules.Bind(resolve.Caller{Namespace: pod.Namespace, Labels: pod.Labels}, address)
		return s.bound.Policy
	}).ShouldNot(BeNil())
	scope := reports.Scope{}
	scope.AddAddress(s.bound.Policy, s.bound.Binding)
	s.Bind(scope)
	s.say(state)
	return s
}

var trip = spec.Trip{Time: time.Now(), Rule: spec.RuleFailurePercent, Cause: "17 of 20 calls failed"}

func (s *sidecar) say(state spec.State, edits ...func(*spec.PolicyReport)) {
	policy := s.bound.Policy
	report := spec.PolicyReport{Name: policy.Name, UID: policy.UID, Generation: policy.Generation, Requests: true}
	if state != spec.Closed {
		report.LastTrip = &trip
		report.Circuits = []spec.Circuit{{CircuitID: spec.CircuitID{Service: s.bound.Binding.Service}, State: state, Since: time.Now(), Trip: trip}}
	}
	for _, edit := range edits {
		edit(&report)
	}
	s.Report(spec.Report{Policies: []spec.PolicyReport{report}})
}

func create(object client.Object) {
	GinkgoHelper()
	Expect(env.Client.Create(ctx, object)).To(Succeed())
	DeferCleanup(func() { Expect(client.IgnoreNotFound(env.Client.Delete(ctx, object))).To(Succeed()) })
}

func newNamespace() string {
	object := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "shop-"}}
	create(object)
	return object.Name
}

// newService returns the address of its one port, which is named "main".
func newService(name string, port uint16) (*corev1.Service, netip.AddrPort) {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "main", Port: int32(port)}}},
	}
	create(service)
	return service, netip.AddrPortFrom(netip.MustParseAddr(service.Spec.ClusterIP), port)
}

func newPod(namespace, name string, labels map[string]string, initContainers ...corev1.Container) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels},
		Spec:       corev1.PodSpec{InitContainers: initContainers, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	create(pod)
	pod.Status.Phase = corev1.PodRunning
	Expect(env.Client.Status().Update(ctx, pod)).To(Succeed())
	return pod
}

func newInjectedPod(namespace, name string) *corev1.Pod {
	return newPod(namespace, name, nil,
		corev1.Container{Name: v1alpha1.ProxyContainer, Image: "proxy"}, corev1.Container{Name: v1alpha1.CaptureContainer, Image: "proxy"})
}

func newPolicy(name, fields string) *v1alpha1.CircuitBreakerPolicy {
	GinkgoHelper()
	policy := &v1alpha1.CircuitBreakerPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	Expect(yaml.UnmarshalStrict([]byte(fields), &policy.Spec)).To(Succeed())
	create(policy)
	return policy
}

func patch(object client.Object, mergePatch string) {
	GinkgoHelper()
	Expect(env.Client.Patch(ctx, object, client.RawPatch("application/merge-patch+json", []byte(mergePatch)))).To(Succeed())
}

func stored(policy *v1alpha1.CircuitBreakerPolicy) *v1alpha1.CircuitBreakerPolicy {
	GinkgoHelper()
	var current v1alpha1.CircuitBreakerPolicy
	Expect(env.Client.Get(ctx, client.ObjectKeyFromObject(policy), &current)).To(Succeed())
	return &current
}

func statusOf(policy *v1alpha1.CircuitBreakerPolicy) func() v1alpha1.PolicyStatus {
	return func() v1alpha1.PolicyStatus { return stored(policy).Status }
}

func eventsOf(policy *v1alpha1.CircuitBreakerPolicy) func() []string {
	return func() (events []string) {
		var list eventsv1.EventList
		Expect(env.Client.List(ctx, &list, client.InNamespace(policy.Namespace))).To(Succeed())
		for _, event := range list.Items {
			if event.Regarding.UID == policy.UID {
				events = append(events, event.Type+" "+event.Reason+": "+event.Note)
			}
		}
		return events
	}
}

func beIn(state v1alpha1.State) types.GomegaMatcher { return HaveField("State", state) }

func have(condition string, status metav1.ConditionStatus, reason string, messageParts ...string) types.GomegaMatcher {
	all := []types.GomegaMatcher{HaveField("Type", condition), HaveField("Status", status), HaveField("Reason", reason)}
	for _, part := range messageParts {
		all = append(all, HaveField("Message", ContainSubstring(part)))
	}
	return HaveField("Conditions", ContainElement(And(all...)))
}
