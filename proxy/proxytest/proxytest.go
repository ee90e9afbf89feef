// Package proxytest gives the operator's tests the parts of a sidecar that talk to it, without the relays.
// Those parts are internal to proxy, so this is the only way for a test outside it to reach them.
package proxytest

import (
	"log/slog"
	"net/http"

	"github.com/fusebox-operator/fusebox/proxy/admin"
	"github.com/fusebox-operator/fusebox/proxy/control"
	"github.com/fusebox-operator/fusebox/proxy/control/controltest"
	"github.com/fusebox-operator/fusebox/proxy/targets"
)

type (
	// FeedConfig says where the operator is.
	FeedConfig = control.Config
	// Sidecar is a fake behind a feed client: a test says what is dialled and what has tripped.
	Sidecar = controltest.Sidecar
	// Table is a sidecar's real rules and circuits.
	Table = targets.Table
	// Destination is one dialled address in a Table.
	Destination = targets.Destination
)

// NewFeedClient returns the real feed client, for a Sidecar or a Table.
func NewFeedClient(config FeedConfig, sidecar control.Sidecar) (*control.Client, error) {
	return control.New(config, sidecar)
}

// NewSidecar returns a fake that has dialled nothing.
func NewSidecar() *Sidecar { return controltest.NewSidecar() }

// NewTable returns a table with no rules.
func NewTable(log *slog.Logger) *Table { return targets.NewTable(log) }

// NewAdminServer returns the real admin port of a table that a feed keeps.
func NewAdminServer(table *Table) *http.Server {
	return admin.NewServer(admin.Config{Table: table, Release: "test", Fed: true})
}
