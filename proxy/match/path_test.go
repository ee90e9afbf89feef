package match

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

var normalised = map[string]string{
	"/":                            "/",
	"/a/b?c=/../d":                 "/a/b",
	"/a/b/":                        "/a/b",
	"//a///b":                      "/a/b",
	"/a/./b/../c":                  "/a/c",
	"/../../a":                     "/a",
	"/a/..":                        "/",
	"/a/%2e%2E/b":                  "/b",
	"/.well-known/...":             "/.well-known/...",
	"/%61dmin":                     "/admin",
	"/caf%C3%a9":                   "/café",
	"/a%2fb/../c":                  "/c",
	"/a%2f..%2Fb":                  "/a%2F..%2Fb",
	"/a%252Fb":                     "/a%252Fb",
	"/a%3fb":                       "/a%3Fb",
	"/100%/%zz/%4":                 "/100%25/%25zz/%254",
	"/a+b;c=d":                     "/a+b;c=d",
	"/to/http://elsewhere/x":       "/to/http:/elsewhere/x",
	"http://payments:80/a/../b?c":  "/b",
	"HTTP://payments":              "/",
	"http://payments?next=/a":      "/",
	"http://user@[::1]:80//a/%2e/": "/a",
	"*":                            "",
	"payments:443":                 "",
	"":                             "",
}

func TestPath(t *testing.T) {
	for target, want := range normalised {
		// What is already in dst must survive any number of "..".
		if got := string(Path([]byte("/kept/"), []byte(target))); got != "/kept/"+want {
			t.Errorf("%q: got %q, want %q", target, got, "/kept/"+want)
		}
	}
}

// cleaned is the standard library's reading of an escaped path.
func cleaned(t *testing.T, escaped string) string {
	segments := strings.Split(escaped, "/")
	for i, segment := range segments {
		decoded, err := url.PathUnescape(segment)
		if err != nil {
			t.Fatal(err)
		}
		segments[i] = strings.NewReplacer("%", "%25", "/", "%2F", "?", "%3F").Replace(decoded)
	}
	return path.Clean("/" + strings.Join(segments, "/"))
}

func FuzzPath(f *testing.F) {
	for target := range normalised {
		f.Add(target)
	}
	f.Fuzz(func(t *testing.T, target string) {
		got := string(Path(nil, []byte(target)))
		if again := string(Path(nil, []byte(got))); again != got {
			t.Fatalf("%q gives %q, and then %q", target, got, again)
		}
		u, err := url.ParseRequestURI(target)
		if err != nil || target[0] != '/' && u.Host == "" {
			return
		}
		// RawPath is the path as it came, unless that is the usual way to escape it.
		escaped := u.RawPath
		if escaped == "" {
			escaped = u.EscapedPath()
		}
		if want := cleaned(t, escaped); got != want {
			t.Fatalf("%q: got %q, want %q", target, got, want)
		}
	})
}

func FuzzQuery(f *testing.F) {
	for _, query := range []string{"id=1", "a=1&%69d=x+y%26&id=2", "id", "&&id==&", "idx=1&xid=2"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		r := request("GET /?" + query)
		got, _ := Match{}.Key(nil, queryID, r)
		_, rest, _ := strings.Cut(string(Match{}.WithoutKey(nil, queryID, r)), "?")
		all, err := url.ParseQuery(query)
		if err != nil {
			return
		}
		if string(got) != all.Get("id") {
			t.Fatalf("%q: got %q, want %q", query, got, all.Get("id"))
		}
		if all["id"] = slices.Delete(all["id"], 0, min(1, len(all["id"]))); len(all["id"]) == 0 {
			delete(all, "id")
		}
		if others, _ := url.ParseQuery(rest); others.Encode() != all.Encode() {
			t.Fatalf("%q without its id is %q", query, rest)
		}
	})
}
