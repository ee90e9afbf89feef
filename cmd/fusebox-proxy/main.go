//go:build linux

// Command fusebox-proxy is Fusebox's sidecar.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/fusebox-operator/fusebox/proxy"
)

var version = "dev"

func tuneRuntime() {
	// One core relays more than most pods send, and each further one adds wake-ups to every call.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	// Go collects every two minutes only once it has collected at all. Calls make no garbage, so without
	// this the little that scrapes and probes make would first pile up to 4 MiB.
	runtime.GC()
}

func main() {
	tuneRuntime()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	err := proxy.GovernMemory()
	if err == nil {
		err = proxy.Run(ctx, version, os.Args[1:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "fusebox-proxy:", err)
		os.Exit(1)
	}
}
