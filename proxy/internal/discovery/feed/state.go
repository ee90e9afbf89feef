package feed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	stateFile = "state.json"
	// maxStateBytes is above what spec.MaxSubscriptions of the largest policies need.
	maxStateBytes = 16 << 20
	// saveInterval is the least time between saves, each of which writes all of the rules.
	saveInterval = 250 * time.Millisecond
	// leaseSaveDelay is how long a new lease may go unsaved.
	leaseSaveDelay = 2 * time.Second
)

// state is the saved file. A later release must read what this one wrote: see testdata/format1.
type state struct {
	Version int          `json:"version"`
	CA      string       `json:"ca"`
	Rules   spec.Rules   `json:"rules"`
	Leases  []spec.Lease `json:"leases,omitempty"`
}

// restore never fails: a sidecar that would not start over a bad file would be the outage.
func (c *Client) restore() {
	saved, err := readState(filepath.Join(c.config.StateDir, stateFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		c.config.Log.Warn("ignoring the saved rules; the operator will send them again", "error", err)
	default:
		c.trustOnly(saved.CA)
		c.sidecar.Apply(saved.Rules)
		c.sidecar.ApplyGlobalUpdate(spec.GlobalUpdate{Leases: saved.Leases})
	}
}

func readState(path string) (state, error) {
	file, err := os.Open(path)
	if err != nil {
		return state{}, err
	}
	defer func() { _ = file.Close() }()
	var saved state
	if err := json.NewDecoder(io.LimitReader(file, maxStateBytes)).Decode(&saved); err != nil {
		return state{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if saved.Version != spec.Version {
		return state{}, fmt.Errorf("%s has format %d, but this sidecar reads format %d", path, saved.Version, spec.Version)
	}
	return saved, nil
}

// keepSaved writes the state after each change, and once more when ctx ends if one is outstanding.
func (c *Client) keepSaved(ctx context.Context) {
	failing := false
	var leasesDue <-chan time.Time
	save := func() {
		leasesDue = nil
		err := writeState(c.config.StateDir, state{
			Version: spec.Version, CA: c.trust.Load().bundle, Rules: c.sidecar.Rules(), Leases: c.sidecar.Leases(),
		})
		if err != nil && !failing {
			c.config.Log.Warn("cannot save the rules; after a restart they must come from the operator", "error", err)
		}
		failing = err != nil
	}
	for {
		select {
		case <-c.unsaved:
			save()
			sleep(ctx, saveInterval)
		case <-c.leased:
			if leasesDue == nil {
				leasesDue = time.After(leaseSaveDelay)
			}
		case <-leasesDue:
			save()
		case <-ctx.Done():
			if len(c.unsaved)+len(c.leased) > 0 || leasesDue != nil {
				save()
			}
			return
		}
	}
}

// writeState replaces the file in one step, so that a sidecar killed at any moment leaves a whole one.
func writeState(dir string, s state) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, stateFile)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
