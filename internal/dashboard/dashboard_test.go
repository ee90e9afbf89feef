package dashboard

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func TestServesItsFilesReadOnlyUnderItsPolicy(t *testing.T) {
	for _, c := range []struct {
		method, path, contentType string
		status                    int
	}{
		{http.MethodGet, "/?view=map", "text/html", http.StatusOK},
		{http.MethodGet, "/js/main.js", "text/javascript", http.StatusOK},
		{http.MethodGet, "/js/state-order.js", "text/javascript", http.StatusOK},
		{http.MethodGet, "/css/theme.css", "text/css", http.StatusOK},
		{http.MethodGet, "/dashboard.go", "text/plain", http.StatusNotFound},
		{http.MethodPost, "/", "text/plain", http.StatusMethodNotAllowed},
	} {
		answer := httptest.NewRecorder()
		Handler().ServeHTTP(answer, httptest.NewRequest(c.method, c.path, nil))
		if got := answer.Header().Get("Content-Type"); answer.Code != c.status || !strings.HasPrefix(got, c.contentType) {
			t.Errorf("%s %s is %d %s, want %d %s", c.method, c.path, answer.Code, got, c.status, c.contentType)
		}
		if policy := answer.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy,
			"default-src 'none';") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s %s has the policy %q", c.method, c.path, policy)
		}
	}
}

func TestNoFileNamesAnotherHostOrParsesMarkup(t *testing.T) {
	forbidden := regexp.MustCompile(`\w+://\S+|(?:inner|outer|insertAdjacent)HTML|DOMParser`)
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := files.ReadFile(path)
		for _, found := range forbidden.FindAllString(string(content), -1) {
			if !strings.HasPrefix(found, "http://www.w3.org/2000/svg") {
				t.Errorf("%s has %s", path, found)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
