// Package rulesfile reads a standalone sidecar's rules, and follows the file as it changes.
package rulesfile

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

const (
	maxSize = 1 << 20
	cure    = "make it with `kubectl-fusebox compile -f POLICY.yaml`"
)

// File is a file that holds one spec.Policy.
type File struct {
	Path string
	last spec.Policy
}

// Read returns the file's policy, which is valid.
func (f *File) Read() (spec.Policy, error) {
	policy, err := f.decode()
	if err == nil {
		err = policy.Validate()
	}
	if err != nil {
		return spec.Policy{}, fmt.Errorf("--config %s: %s", f.Path, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	f.last = policy
	return policy, nil
}

func (f *File) decode() (policy spec.Policy, err error) {
	file, err := os.Open(f.Path)
	if err != nil {
		return policy, fmt.Errorf("%w: %s", err, cure)
	}
	defer file.Close()
	limited := &io.LimitedReader{R: file, N: maxSize + 1}
	var text bytes.Buffer
	decoder := json.NewDecoder(io.TeeReader(transform.NewReader(limited, unicode.BOMOverride(unicode.UTF8.NewDecoder())), &text))
	// Unlike the feed, a file is edited by hand, and a misspelt rule must not pass for an enforced one.
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&policy)
	switch more := err == nil && decoder.More(); {
	case limited.N == 0:
		return policy, fmt.Errorf("it is over 1 MiB: %s", cure)
	case err != nil:
		return policy, fmt.Errorf("it does not hold compiled rules (%w): %s", err, cure)
	case more:
		return policy, fmt.Errorf("it holds more than one policy: %s", cure)
	}
	return policy, requireCounts(&text)
}

// Watch calls apply for each new policy that the file comes to hold, until ctx ends.
// A file that cannot be used is logged once and changes nothing.
func (f *File) Watch(ctx context.Context, every time.Duration, log *slog.Logger, apply func(spec.Policy)) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for seen := os.FileInfo(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// A pipe cannot be read twice, and a missing file is usually being replaced.
		info, err := os.Stat(f.Path)
		if err != nil || !info.Mode().IsRegular() || unchanged(seen, info) {
			continue
		}
		seen = info
		before := f.last
		if policy, err := f.Read(); err != nil {
			log.Error("the last good rules stay in force", "error", err)
		} else if !reflect.DeepEqual(policy, before) {
			apply(policy)
			log.Info("applied new rules", "policy", policy.Name)
		}
	}
}

func unchanged(a, b os.FileInfo) bool {
	return a != nil && os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) && a.Size() == b.Size()
}
