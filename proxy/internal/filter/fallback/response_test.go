package fallback

import (
	"encoding/json"
	"encoding/xml"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
	"github.com/fusebox-operator/fusebox/proxy/match"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

var goods = match.NewMatcher([]spec.Route{{Matches: []spec.Match{{Path: "/goods/{id}"}}}})

func rendered(t *testing.T, contentType, template, target string) (body, header string) {
	t.Helper()
	r := newResponse(&spec.FallbackResponse{
		Status: 200, ContentType: contentType, Body: template, Headers: []spec.NameValue{{Name: "X", Value: template}},
	})
	if r == nil {
		t.Fatalf("%s is refused", template)
	}
	request := &protocol.Request{Target: []byte(target), Fields: []protocol.Field{protocol.NewField("X-User", `a "b"`)}}
	answer := r.render(values{request, goods.Match(request), "timeout"}, nil)
	return string(answer.Body), string(answer.Fields[1].Value)
}

func TestValuesAreEscapedForTheContentType(t *testing.T) {
	const target = "/goods//a%2Fb?id=%22%3C%26%5C+%0D%0A%E4%B8%AD%FF"
	for _, c := range [][3]string{
		{"application/json", `{"id": "#{{query.id}}"}`, `{"id": "#\"\u003c\u0026\\ \r\n中\ufffd"}`},
		{"application/hal+json", `[{{param.id}},{{query.absent}},{{header.x-user}},"\"{{reason}}"]`, `["a/b","","a \"b\"","\"timeout"]`},
		{"text/html", `<p>{{query.id}}</p>`, "<p>&#34;&lt;&amp;\\ &#xD;&#xA;中\ufffd</p>"},
		{"application/x-www-form-urlencoded", `id={{query.id}}&a=b`, `id=%22%3C%26%5C+%0D%0A%E4%B8%AD%FF&a=b`},
		{"text/plain", `{{path}}: {{query.id}}`, "/goods/a%2Fb: \"<&\\ \ufffd\ufffd中\ufffd"},
	} {
		body, _ := rendered(t, c[0], c[1], target)
		// Go's releases differ in whether they escape the replacement character.
		if unescape := strings.NewReplacer(`\ufffd`, "\ufffd").Replace; unescape(body) != unescape(c[2]) {
			t.Errorf("%s: got %s, want %s", c[0], body, c[2])
		}
	}
	_, header := rendered(t, "text/plain", "{{query.absent}} {{path}}?to={{param.id}}; {{query.id}}", target)
	if want := "/goods/a%2Fb?to=a%2Fb; %22%3C%26%5C%20%0D%0A%E4%B8%AD%FF"; header != want {
		t.Errorf("got %q, want %q", header, want)
	}
}

func TestAValueIsNeverReadAsATemplate(t *testing.T) {
	if body, _ := rendered(t, "text/plain", "{{query.id}}", "/?id={{header.X-User}}"); body != "{{header.X-User}}" {
		t.Fatal(body)
	}
}

func TestALongValueIsCutBetweenCharacters(t *testing.T) {
	body, header := rendered(t, "text/plain", "{{query.id}}", "/?id="+strings.Repeat("中", 20_000))
	if body != strings.Repeat("中", maxBodyValue/3) || header != strings.Repeat("%E4%B8%AD", maxHeaderValue/3) {
		t.Fatalf("body %q, header %q", body, header)
	}
}

func FuzzAValueStaysText(f *testing.F) {
	for _, id := range []string{"-1", `", "admin": true, "`, `\`, "中文", "\xff\xe4", "\r\nSet-Cookie: a", "]]><b/>", "\x00\u2028"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		id = id[:min(len(id), maxHeaderValue)]
		target, text := "/?id="+url.QueryEscape(id), string([]rune(id))

		body, _ := rendered(t, "application/json", `["{{query.id}}", {{query.id}}]`, target)
		var list []string
		err := json.Unmarshal([]byte(body), &list)
		if err != nil || !utf8.ValidString(body) || len(list) != 2 || list[0] != text || list[1] != text {
			t.Errorf("%q gives %s: %v", id, body, err)
		}

		body, _ = rendered(t, "text/xml", `<a id='{{query.id}}'>{{query.id}}</a>`, target)
		var element struct {
			ID   string `xml:"id,attr"`
			Text string `xml:",chardata"`
		}
		err = xml.Unmarshal([]byte(body), &element)
		if err != nil || element.ID != element.Text || len([]rune(element.ID)) != len([]rune(id)) {
			t.Errorf("%q gives %s: %v", id, body, err)
		}

		_, header := rendered(t, "text/plain", "{{query.id}}", target)
		if decoded, err := url.PathUnescape(header); err != nil || decoded != id || !httpguts.ValidHeaderFieldValue(header) {
			t.Errorf("%q gives the header %q", id, header)
		}
	})
}

func TestTheServiceIsCalledInTheCallersIPFamily(t *testing.T) {
	v4, v6 := netip.MustParseAddrPort("10.0.0.1:80"), netip.MustParseAddrPort("[fd00::1]:80")
	for _, c := range []struct {
		dialled   string
		addresses []netip.AddrPort
		want      netip.AddrPort
	}{
		{"10.0.0.2:80", []netip.AddrPort{v6, v4}, v4},
		{"[::ffff:10.0.0.2]:80", []netip.AddrPort{v6, v4}, v4},
		{"[fd00::2]:80", []netip.AddrPort{v4, v6}, v6},
		{"[fd00::2]:80", []netip.AddrPort{v4}, v4},
	} {
		if got := sameIPFamily(netip.MustParseAddrPort(c.dialled), c.addresses); got != c.want {
			t.Errorf("%s: got %s, want %s", c.dialled, got, c.want)
		}
	}
}
