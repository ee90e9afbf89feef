package cache_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/fusebox-operator/fusebox/proxy/internal/sidecartest"
)

// Readers, writers and callers who give up all race. Whatever the order, a reader must get its own item,
// no older than the last write that had been answered when it asked.
func TestSharingUnderRaces(t *testing.T) {
	const items, callers, callsEach = 3, 12, 60
	const item = `{"id":%d,"version":%d,"user":%q}`
	for name, rules := range map[string][]PolicyEdit{
		"coalesce":           {Coalescing()},
		"cache and coalesce": {CachesFor(time.Hour), Coalescing()},
		"cache and collapse": {CachesFor(time.Hour), Coalescing(), CollapsingUsers(items), BriefWindow},
	} {
		t.Run(name, func(t *testing.T) {
			EachHTTP(t, func(t *testing.T, newClient func(*Sidecar) *http.Client) {
				var written, acknowledged [items]atomic.Int64
				client := newClient(StartSidecar(t, HTTPServer(t, func(w http.ResponseWriter, r *http.Request) {
					var found []string
					for key := range strings.SplitSeq(strings.TrimPrefix(r.URL.Path[len("/users"):], "/")+r.URL.Query().Get("ids"), ",") {
						id, _ := strconv.Atoi(key)
						if r.Method == http.MethodPut {
							written[id].Add(1)
						}
						found = append(found, fmt.Sprintf(item, id, written[id].Load(), r.Header.Get("Cookie")))
					}
					// Reads linger, so that writes overtake them.
					if r.Method == http.MethodGet {
						time.Sleep(time.Millisecond)
					}
					if r.URL.Query().Has("ids") {
						found = []string{`{"items":[` + strings.Join(found, ",") + "]}"}
					}
					_, _ = io.WriteString(w, found[0])
				})).Apply(append([]PolicyEdit{OpensAfter(callers * callsEach * 2)}, rules...)...))

				one := func(random *rand.Rand) {
					id, user, method, timeout := random.IntN(items), fmt.Sprint("user", random.IntN(2)), http.MethodGet, WaitLimit
					switch random.IntN(6) {
					case 0:
						method = http.MethodPut
					case 1:
						timeout = time.Duration(random.IntN(2000)) * time.Microsecond
					}
					ctx, cancel := context.WithTimeout(t.Context(), timeout)
					defer cancel()
					request, _ := http.NewRequestWithContext(ctx, method, fmt.Sprint("http://payments/users/", id), nil)
					request.Header.Set("Cookie", user)
					least := acknowledged[id].Load()
					var gotID, version int64
					var gotUser string
					response, err := client.Do(request)
					if err == nil {
						defer response.Body.Close()
						_, err = fmt.Fscanf(response.Body, item, &gotID, &version, &gotUser)
					}
					switch {
					case err != nil && timeout < WaitLimit:
					case err != nil || gotID != int64(id) || gotUser != user || version < least:
						t.Errorf("%s of %d by %s after version %d: got version %d of %d for %s, error %v", method, id, user, least, version,
							gotID, gotUser, err)
					case method == http.MethodPut:
						acknowledged[id].Add(1)
					}
				}
				var running sync.WaitGroup
				for caller := range uint64(callers) {
					running.Go(func() {
						random := rand.New(rand.NewPCG(1, caller))
						for range callsEach {
							one(random)
						}
					})
				}
				running.Wait()
			})
		})
	}
}
