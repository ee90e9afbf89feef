package v1alpha1_test

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const policyHead = "apiVersion: fusebox.dev/v1alpha1\nkind: CircuitBreakerPolicy\nmetadata: {name: fragment}\n"

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```[a-z]*\n(.*?)^ *```")
	// A document ends at a separator, or at the end of a shell's here-document.
	documentEnd = regexp.MustCompile(`(?m)^ *(---|[A-Z]+)$`)
	policyStart = regexp.MustCompile(`(?m)^( *)(apiVersion|kind|metadata|spec):`)
	policyKind  = regexp.MustCompile(`(?m)^ *kind: CircuitBreakerPolicy\b`)
	specTarget  = regexp.MustCompile(`(?s)^spec:.*\btarget:`)
	reasonValue = regexp.MustCompile(`\bReason\{(?:Name: )?"([^"]+)"`)
)

// policiesIn returns a page's complete policies, and its spec fragments that have a target, made complete.
func policiesIn(page string) (policies []string) {
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		for _, document := range documentEnd.Split(block[1], -1) {
			start := policyStart.FindStringSubmatchIndex(document)
			if start == nil {
				continue
			}
			indent := document[start[2]:start[3]]
			document = strings.ReplaceAll(document[start[3]:], "\n"+indent, "\n")
			if policyKind.MatchString(document) {
				policies = append(policies, document)
			} else if specTarget.MatchString(document) {
				policies = append(policies, policyHead+document)
			}
		}
	}
	return policies
}

var _ = Describe("The manual", func() {
	DescribeTable("shows only policies that are accepted", func(ctx context.Context, path string) {
		page := string(read(path))
		policies := policiesIn(page)
		Expect(len(policies)).To(BeNumerically(">=", len(policyKind.FindAllString(page, -1))), "a policy is outside a code block")
		for i, policy := range policies {
			By(fmt.Sprintf("policy %d:\n%s", i+1, policy))
			expectAccepted(ctx, []byte(policy))
		}
	}, manifests("../../docs/*.md"), manifests("../../docs/*/*.md"), Entry("README.md", "../../README.md"))

	It("has its policies found, however they are shown", func() {
		const fragment = "spec:\n  target: {service: a}\n"
		page := "```console\n$ kubectl apply -f - <<END\n" + policyHead + fragment + "END\n$ kubectl get cb\n```\n" +
			"```yaml\nkind: Service\nspec: {}\n---\n" + fragment + "```\n" +
			"  ```yaml\n  spec:\n    target: {service: a}\n  ```\n" +
			"```yaml\nspec:\n  timeout: 1s\n```\n"
		Expect(policiesIn(page)).To(And(HaveLen(3), HaveEach(policyHead+fragment)))
	})

	It("lists every Fusebox-Reason that the sidecar gives", func() {
		_, section, _ := strings.Cut(string(read("../../docs/reference/policy.md")), "## What a refused caller sees")
		var reasons []string
		Expect(filepath.WalkDir("../../proxy", func(path string, _ fs.DirEntry, err error) error {
			if err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				for _, reason := range reasonValue.FindAllStringSubmatch(string(read(path)), -1) {
					reasons = append(reasons, reason[1])
				}
			}
			return err
		})).To(Succeed())
		Expect(reasons).To(ContainElements("circuit-open", "not-in-batch"))
		for _, reason := range reasons {
			Expect(section).To(ContainSubstring("\n| `" + reason + "` |"))
		}
	})
})
