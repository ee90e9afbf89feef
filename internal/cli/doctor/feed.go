package doctor

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/internal/controlplane/overview"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// askLeader returns what the leader knows of the sidecars, or records why it cannot be had.
func (e *exam) askLeader(c *Check) (overview.Sidecars, bool) {
	if e.leaderless {
		c.add(Skipped, "", "there is no leader to ask", "mend the install first")
		return overview.Sidecars{}, false
	}
	fleet, err := e.fleet()
	return fleet, c.could("ask the leader, through a port-forward in "+system, err)
}

func (e *exam) feed(ctx context.Context, c *Check) {
	fleet, answered := e.askLeader(c)
	pods, err := e.pods()
	if !answered || !c.could(e.list("pods"), err) {
		// Status knows less, but anybody who may read a policy can see it.
		e.unenforced(c, Fault, "its sidecars do not reach the operator", v1alpha1.ReasonSidecarsDisconnected)
		return
	}
	silent := silentAmong(pods, fleet)
	if len(silent) > 0 {
		// Some may be starting or stopping, or moving to a new leader.
		pause(ctx, secondLook)
		if fleet, err = e.Leader.Sidecars(ctx, e.Namespace); err == nil {
			pods, err = e.readPods(ctx)
		}
		if !c.could("look again at the sidecars that were not connected", err) {
			return
		}
		silent = slices.DeleteFunc(silentAmong(pods, fleet), func(now *corev1.Pod) bool {
			return !slices.ContainsFunc(silent, func(before *corev1.Pod) bool { return before.UID == now.UID })
		})
	}
	c.summarize("%d of %s connected", len(fleet.Sidecars), count(len(fleet.Sidecars)+len(silent), "running sidecar"))
	if len(silent) > 0 {
		e.explainSilence(ctx, c, silent)
	}
}

func silentAmong(pods []*corev1.Pod, fleet overview.Sidecars) (silent []*corev1.Pod) {
	connected := map[string]bool{}
	for _, sidecar := range fleet.Sidecars {
		connected[sidecar.Namespace+"/"+sidecar.Name] = true
	}
	for _, pod := range pods {
		if sidecarStatus(pod).State.Running != nil && !connected[pod.Namespace+"/"+pod.Name] {
			silent = append(silent, pod)
		}
	}
	return silent
}

func (e *exam) explainSilence(ctx context.Context, c *Check, silent []*corev1.Pod) {
	const problem = "the sidecar is not connected to the operator, so it keeps its last rules or has none"
	policies, atOperator := e.networkPolicies(ctx, e.Namespace), e.networkPolicyOnOperator(ctx)
	for _, pod := range silent {
		cure := fmt.Sprintf("let it reach DNS, and Service %s on port %d", operator, spec.FeedPort)
		if blocker := isolating(policies, &pod.ObjectMeta, networkingv1.PolicyTypeEgress, "fusebox-sidecars"); blocker != "" {
			cure = fmt.Sprintf("NetworkPolicy %s limits its egress, so from Fusebox's source run `kubectl -n %s apply -f config/network/sidecars.yaml`", blocker, pod.Namespace)
		} else if atOperator != "" {
			cure = fmt.Sprintf("NetworkPolicy %s limits who reaches the operator, so from Fusebox's source run `kubectl apply -f config/network/operator.yaml`", atOperator)
		}
		if e.predatesCA(pod) {
			c.add(Fault, podName(pod), problem+"; the pod is older than the operator's CA", recreate(pod))
		} else {
			c.add(Fault, podName(pod), problem, fmt.Sprintf("%s; its log has the cause: kubectl -n %s logs POD -c %s", cure, pod.Namespace, v1alpha1.ProxyContainer))
		}
	}
}

// predatesCA reports whether the pod was created with none of the CAs that the operator has now.
func (e *exam) predatesCA(pod *corev1.Pod) bool {
	configuration, err := e.webhooks()
	if err != nil || len(configuration.Webhooks) == 0 {
		return false
	}
	var given []byte
	for _, container := range pod.Spec.InitContainers {
		if i := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == "FUSEBOX_CA" }); i >= 0 {
			given = []byte(container.Env[i].Value)
		}
	}
	bundle := configuration.Webhooks[0].ClientConfig.CABundle
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if bytes.Contains(given, pem.EncodeToMemory(block)) {
			return false
		}
	}
	return len(bundle) > 0
}
