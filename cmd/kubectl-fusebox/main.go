// Command kubectl-fusebox is Fusebox's kubectl plugin.
package main

import (
	"context"
	"os"
	"runtime/debug"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fusebox-operator/fusebox/internal/cli"
)

// version is set by the build.
var version = "dev"

func main() {
	// `go install` sets no variable, but records the module's version.
	if build, known := debug.ReadBuildInfo(); known && version == "dev" && strings.HasPrefix(build.Main.Version, "v") {
		version = build.Main.Version
	}
	// Kubernetes' libraries log the errors that they also return.
	klog.SetLogger(logr.Discard())
	log.SetLogger(logr.Discard())
	os.Exit(cli.Run(context.Background(), version, os.Args, os.Stdout, os.Stderr))
}
