package collapse

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/fusebox-operator/fusebox/proxy/internal/filter"
	"github.com/fusebox-operator/fusebox/proxy/internal/filter/cache"
	"github.com/fusebox-operator/fusebox/proxy/internal/protocol"
)

// answer is what a batch came to. With nothing set, each member calls for itself.
type answer struct {
	// trouble is every member's result. It always has a Refusal, which a fallback may replace.
	trouble *filter.Result

	head    *protocol.Response
	variant cache.Key
	items   map[string]*protocol.Response
}

// ofTheBatch headers describe the list, and would be false of an item.
var ofTheBatch = []string{
	"etag", "last-modified", "content-location", "content-range", "content-disposition", "accept-ranges",
	"content-md5", "digest", "content-digest", "repr-digest", "link",
}

var notFound = protocol.Reason{Name: "not-in-batch", HTTP: http.StatusNotFound, Title: "Not Found"}

func (c *collapser) read(result *filter.Result, sender *member, r *protocol.Request) *answer {
	switch {
	case result.Refusal.Message != nil:
		return &answer{trouble: result}
	case result.Verdict == filter.Failure:
		// The batch's own error body answers a question that no member asked.
		return c.failure(protocol.FailureOf(result.Status), fmt.Sprintf("the batch call was answered with status %d", result.Status.HTTP))
	case result.Response == nil || !result.Response.Shareable():
		return new(answer)
	}
	bodies, err := split(result.Response.Body, &c.rules, sender.wanted())
	if err != nil {
		return c.failure(protocol.MalformedResponse, "the reply to the batch call cannot be split, because "+err.Error())
	}
	head := &protocol.Response{Fields: slices.DeleteFunc(slices.Clone(result.Response.Fields), func(f protocol.Field) bool {
		return slices.ContainsFunc(ofTheBatch, f.Is)
	})}
	a := &answer{head: head, variant: c.keyer.Variant(r, head), items: make(map[string]*protocol.Response, len(bodies))}
	for key, body := range bodies {
		a.items[key] = &protocol.Response{Status: http.StatusOK, Fields: head.Fields, Length: int64(len(body)), Body: body}
	}
	return a
}

func (c *collapser) failure(reason protocol.Reason, detail string) *answer {
	refusal := protocol.Refusal{Message: protocol.NewMessage(reason, c.policy, "", detail)}
	return &answer{trouble: &filter.Result{Verdict: filter.Failure, Refusal: refusal}}
}

// portion returns one member's result, unless it must call for itself.
func (c *collapser) portion(a *answer, key string, r *protocol.Request) (result filter.Result, settled bool) {
	if a.trouble != nil {
		return *a.trouble, true
	}
	if a.head == nil || c.keyer.Variant(r, a.head) != a.variant {
		return result, false
	}
	item := a.items[key]
	if item == nil {
		item = c.missing()
	}
	return filter.Result{Verdict: filter.Success, Response: item}, true
}

// missing is a Response and no Refusal, so that a fallback leaves it be, as it would the server's own 404.
func (c *collapser) missing() *protocol.Response {
	body := protocol.NewMessage(notFound, c.policy, "", "the reply to the batch call has no item with this key").Problem
	return &protocol.Response{Status: notFound.HTTP, Length: int64(len(body)), Body: body, Fields: []protocol.Field{
		protocol.NewField("Content-Type", protocol.ProblemJSON),
		protocol.NewField(protocol.HeaderReason, notFound.Name),
		protocol.NewField(protocol.HeaderPolicy, c.policy),
	}}
}
