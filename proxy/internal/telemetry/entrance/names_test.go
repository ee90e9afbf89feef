package entrance

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func nameOf(r *Registry, target string) string {
	in := request(target, "X-Request-Id: 1")
	defer r.Enter(in).Leave()
	return r.Lookup(in)
}

func TestNames(t *testing.T) {
	r := NewRegistry()
	r.SetPrefixes([]string{"/", "/search/", "/search/advanced", "/caf%C3%A9", "/tenants/42", "/search"})
	for target, want := range map[string]string{
		"/search?q=/advanced":          "/search",
		"/search/advanced/1":           "/search/advanced",
		"/search/advancedly":           "/search",
		"/searches":                    "/searches",
		"//x/../%73earch/./advanced/":  "/search/advanced",
		"http://shop/search":           "/search",
		"/caf%c3%a9/menu":              "/café",
		"/tenants/42/users":            "/tenants/42",
		"/tenants/43/users":            "/tenants",
		"/":                            Root,
		"*":                            Root,
		"shop:443":                     Root,
		"/" + strings.Repeat("a-", 40): Root,
	} {
		if got := nameOf(r, target); got != want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
}

func TestWithin(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a/b", "/a/"}: true, {"/a", "/"}: true, {"/", "/"}: true,
		{"/ab", "/a"}: false, {"/a", "/a/b"}: false, {"/", "/a"}: false, {"", "/"}: false,
	} {
		if got := Within(pair[0], Normalize(pair[1])); got != want {
			t.Errorf("%q: got %v", pair, got)
		}
	}
}

func TestOnlyWordsAreKept(t *testing.T) {
	for want, segments := range map[bool]string{
		true: `api v1 v2beta1 oauth2 s3 i18n graphql healthz API index.html .well-known _next order-history user_profiles getUserById
			recommendations feed hipstershop.CheckoutService opentelemetry.proto.collector.trace.v1.TraceService`,
		false: `42 user1234 order-42 550e8400-e29b-41d4-a716-446655440000 deadbeefcafe dQw4w9WgXcQ 01ARZ3NDEKTSV4RRFFQ69G5FAV
			bob@example.com a;session=x key=abc 2024-01-01 10.0.0.1 <script> caf%C3%A9 %1b[2J --- sk_test_aBxQzKpLmN ABCDEFGHIJ`,
	} {
		for segment := range strings.FieldsSeq(segments) {
			if got := nameOf(NewRegistry(), "/"+segment+"/x"); (got != Root) != want {
				t.Errorf("%s is named %q", segment, got)
			}
		}
	}
}

func TestRandomTokensAreNotKept(t *testing.T) {
	const lower, upper = "abcdefghijklmnopqrstuvwxyz", capitals
	random := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		alphabet     string
		length, most int
	}{
		"hexadecimal": {digits + "abcdef", 8, 0},
		"letters":     {lower, 20, 0},
		"base32":      {upper + "234567", 26, 0},
		"base36":      {lower + digits, 32, 5},
		"base62":      {lower + upper + digits, 22, 5},
		"base64":      {lower + upper + digits + "-_", 22, 5},
	} {
		kept, token := 0, make([]byte, c.length)
		for range 10_000 {
			for i := range token {
				token[i] = c.alphabet[random.IntN(len(c.alphabet))]
			}
			if looksLikeName(token) {
				kept++
			}
		}
		if kept > c.most {
			t.Errorf("%s: %d in 10,000 read as words", name, kept)
		}
	}
}

func TestLearnedNamesAreBounded(t *testing.T) {
	r := NewRegistry()
	r.SetPrefixes([]string{"/limited"})
	path := func(i int) string { return "/path" + string(rune('a'+i/26)) + string(rune('a'+i%26)) }
	for i := range 2 * maxLearned {
		r.Enter(request(path(200+i), "X-Request-Id: scanner")).Leave()
	}
	check := func(target, want string) {
		t.Helper()
		if got := nameOf(r, target); got != want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
	for i := range maxLearned {
		check(path(i), path(i))
	}
	check("/late", Root)
	check("/later", Root)
	check("/limited", "/limited")

	check(path(0), path(0))
	r.names.sweepAt.Store(0)
	check("/late", "/late")
	if learned := *r.names.learned.Load(); len(learned) != 2 || learned[path(0)] == nil {
		t.Errorf("the sweep left %v", learned)
	}
}
