package webhook

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
)

// A captureMode is how a pod's calls reach its sidecar. It is empty where the user has not said.
type captureMode string

const (
	captureByNFTables captureMode = "nftables"
	captureByEnv      captureMode = "env"

	podSecurityLabel = "pod-security.kubernetes.io/enforce"
)

var errInboundByEnv = errors.New(v1alpha1.AnnotationInboundPorts + " needs nftables capture, and " + v1alpha1.AnnotationCapture +
	" is env: remove one of the two")

func parseMode(text string) (captureMode, error) {
	m := captureMode(strings.ToLower(strings.TrimSpace(text)))
	if m != captureByNFTables && m != captureByEnv {
		return "", errors.New(`write "nftables" or "env"`)
	}
	return m, nil
}

// chooseMode returns the capture mode. If it falls back to env by itself, the notes tell the user what that loses.
func chooseMode(s settings, ns namespaceRules) (m captureMode, notes []string, err error) {
	var cause string
	if level, enforced := ns.labels[podSecurityLabel]; enforced && level != "privileged" {
		cause = "the namespace enforces " + level + " Pod Security"
	} else if ns.refusesNetAdmin {
		cause = "an admission rule refuses the capture container"
	}
	switch {
	case s.capture == captureByEnv:
		return captureByEnv, nil, nil
	case cause == "":
		return captureByNFTables, nil, nil
	case s.capture == captureByNFTables:
		return "", nil, fmt.Errorf("%s, which forbids the NET_ADMIN that nftables capture needs: label it %s=privileged, or set %s=env",
			cause, podSecurityLabel, v1alpha1.AnnotationCapture)
	}
	notes = []string{fmt.Sprintf("%s, so capture is by proxy variables, which protect only clients that honour them and do not fail open: "+
		"accept that with %s=env, or allow NET_ADMIN", cause, v1alpha1.AnnotationCapture)}
	if len(s.inboundPorts) > 0 {
		notes = append(notes, "the inbound ports are not captured, so no access rule or limit guards them: allow NET_ADMIN")
	}
	return captureByEnv, notes, nil
}
