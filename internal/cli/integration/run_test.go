package integration

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"sigs.k8s.io/yaml"

	"github.com/fusebox-operator/fusebox/internal/cli"
)

type outcome struct {
	Code     int
	Out, Err string
}

func fusebox(args ...string) outcome {
	var out, errs strings.Builder
	line := append([]string{"kubectl-fusebox", args[0], "--kubeconfig", kubeconfig}, args[1:]...)
	code := cli.Run(ctx, release, line, &out, &errs)
	GinkgoWriter.Printf("$ kubectl fusebox %s\n%s%s", strings.Join(args, " "), &out, &errs)
	return outcome{code, out.String(), errs.String()}
}

func (s shop) fusebox(args ...string) outcome {
	return fusebox(append([]string{args[0], "-n", string(s)}, args[1:]...)...)
}

func decoded[T any](o outcome) (value T) {
	GinkgoHelper()
	Expect(yaml.Unmarshal([]byte(o.Out), &value)).To(Succeed())
	return value
}

func succeed(output ...types.GomegaMatcher) types.GomegaMatcher {
	return And(HaveField("Code", 0), HaveField("Out", And(output...)))
}

// failWith matches an exit whose one line of error has the words.
func failWith(words string) types.GomegaMatcher {
	return And(HaveField("Code", 1), HaveField("Err", And(MatchRegexp(`^(Warning: .*\n)*error: .*\n$`), ContainSubstring(words))))
}

func warn(words string) types.GomegaMatcher {
	return And(HaveField("Code", 0), HaveField("Err", And(HavePrefix("Warning: "), ContainSubstring(words))))
}

var _ = DescribeTable("A cluster that cannot be reached gets one line", func(args ...string) {
	gone := listen()
	Expect(gone.Close()).To(Succeed())
	Expect(fusebox(append(args, "--server", "https://"+gone.Addr().String())...)).
		To(failWith("cannot reach the cluster at " + gone.Addr().String()))
	Expect(fusebox(append(args, "--context", "absent")...)).To(failWith("kubectl config get-contexts"))
},
	Entry(nil, "open", "payments"), Entry(nil, "bypass", "--all"), Entry(nil, "resume", "--all"), Entry(nil, "doctor"),
	Entry(nil, "version"),
)

var _ = Describe("version", func() {
	It("counts the sidecars of each release", func() {
		s, other := newShop(), newShop()
		connect(s.runPod("new"), release)
		connect(other.runPod("old"), "v1.0.0")
		Eventually(fusebox).WithArguments("version").
			Should(succeed(Equal("Plugin:     v1.2.3\nOperator:   v1.2.3\nSidecars:   v1.0.0 (1), v1.2.3 (1)\n")))
		Expect(s.fusebox("version", "-o", "json")).
			To(succeed(MatchJSON(`{"plugin": "v1.2.3", "operator": "v1.2.3", "sidecars": {"v1.2.3": 1}}`)))
		Expect(fusebox("version", "-n", "absent")).To(failWith("check -n"))
	})

	It("gives the plugin's with no cluster, or no permission", func() {
		Expect(fusebox("version", "--client", "--kubeconfig", "absent")).To(succeed(Equal("Plugin:   v1.2.3\n")))
		Expect(fusebox("version", "--as=nobody", "-o", "yaml")).To(And(failWith("administrator"), HaveField("Out", "plugin: v1.2.3\n")))
	})
})
