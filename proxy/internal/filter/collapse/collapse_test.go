package collapse

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter/cache"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func TestSplit(t *testing.T) {
	for _, c := range []struct{ body, item, fault string }{
		{body: `{"n":{"items":1},"items":[{"id":2},null,{"a":{"id":2}, "id" : 1 },{"id":1}]}`, item: `{"a":{"id":2}, "id" : 1 }`},
		{body: "\ufeff{\r\n\"items\": [ {\"id\":\"\\u0031\"} ]}\r\n", item: `{"id":"\u0031"}`},
		{body: `{"items":[{"id":1.0},{"id":"01"},{"id":-1},{"id":1e999}]}`},
		{body: `{"items":null}`},
		{body: `{"items":[]}`},
		{body: ``, fault: "not JSON"},
		{body: `{"items":[{"id":1}]} and more`, fault: "not JSON"},
		{body: strings.Repeat("[", 100_000), fault: "not JSON"},
		{body: `[{"id":1}]`, fault: "collapse.itemsField"},
		{body: `{"Items":[]}`, fault: "collapse.itemsField"},
		{body: `{"items":{"1":{}}}`, fault: "not a list"},
		{body: `{"items":[1]}`, fault: "collapse.keyField"},
		{body: `{"items":[{"ID":1}]}`, fault: "collapse.keyField"},
		{body: `{"items":[{"id":true}]}`, fault: "collapse.keyField"},
	} {
		items, err := split([]byte(c.body), &spec.Collapse{ItemsField: "items", KeyField: "id"}, map[string]int{"1": 1})
		rightItem := string(items["1"]) == c.item && len(items) <= 1
		rightError := (err != nil) == (c.fault != "") && strings.Contains(fmt.Sprint(err), c.fault)
		if !rightItem || !rightError {
			t.Errorf("%.80s: got %q, error %v", c.body, items, err)
		}
	}
}

func TestTargets(t *testing.T) {
	for _, c := range []struct{ batchPath, query, want string }{
		{"/u?ids={{keys}}&v=2", "", "/u?ids=a%2Fb%3F%23,%2B%20%0D%0A&v=2"},
		{"/u?ids={{keys}}", "x=1", "/u?ids=a%2Fb%3F%23,%2B%20%0D%0A&x=1"},
		{"/u/{{keys}}", "x=1", "/u/a%2Fb%3F%23,%2B%20%0D%0A?x=1"},
	} {
		if got := newTarget(c.batchPath, []byte(c.query)).with([]string{"a/b?#", "+ \r\n"}); string(got) != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

var users = newTarget("/u?{{keys}}", nil)

func TestABatchClosesAtEachBound(t *testing.T) {
	for name, c := range map[string]struct {
		maxKeys, members int
		key              func(int) string
	}{
		"keys":    {3, 5, func(i int) string { return fmt.Sprint(i / 2) }},
		"members": {3, maxMembers, func(int) string { return "1" }},
		// 89 keys of 45 bytes, their commas and the path come to maxTargetBytes exactly.
		"length": {1000, 89, func(i int) string { return fmt.Sprintf("%045d", i) }},
	} {
		l := &batcher{maxKeys: c.maxKeys}
		first, members := l.join(cache.Key{}, users, c.key(0), 0), 1
		for l.join(cache.Key{}, users, c.key(members), 0).batch == first.batch {
			members++
		}
		<-first.batch.closed
		if _, sent := first.beginSend(); members != c.members || len(sent) > maxTargetBytes {
			t.Errorf("%s: %d members, and a target of %d bytes", name, members, len(sent))
		}
	}
}

func TestTheLobbyIsBoundedAndEmpties(t *testing.T) {
	l := &batcher{maxKeys: 2}
	var members []*member
	for i := range maxOpenBatches {
		members = append(members, l.join(cache.Key{byte(i)}, users, "1", 0))
	}
	if l.join(cache.Key{1: 1}, users, "1", 0) != nil {
		t.Error("a batch past the bound was begun")
	}
	for _, m := range members {
		m.leave()
	}
	if len(l.open) > 0 {
		t.Errorf("%d batches outlived their members", len(l.open))
	}
}

func TestATurnPassesOnWithoutTheKeysOfThoseWhoLeft(t *testing.T) {
	l := &batcher{maxKeys: 9}
	join := func(key string) *member { return l.join(cache.Key{}, users, key, 0) }
	early, sender, heir, twin := join("0"), join("1"), join("2"), join("2")
	early.leave()
	twin.leave()
	first, sent := sender.beginSend()
	if awaited, again := heir.beginSend(); string(sent) != "/u?1,2" || awaited != first || again != nil {
		t.Fatalf("sent %q and %q", sent, again)
	}
	sender.endSend(first, nil)
	sender.leave()
	if _, sent := heir.beginSend(); string(sent) != "/u?2" || heir.Waiting() {
		t.Errorf("sent %q", sent)
	}
}
