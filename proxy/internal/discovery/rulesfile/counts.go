package rulesfile

import (
	"encoding/json"
	"fmt"
	"io"
)

// counts is the part of a policy or route in which 0 refuses every call. Elsewhere a number that is
// missing or null turns its rule off, or fails validation.
type counts struct {
	RateLimits []struct {
		Count      *int `json:"count"`
		Exceptions []struct {
			Count *int `json:"count"`
		} `json:"exceptions"`
	} `json:"rateLimits"`
	Routes []counts `json:"routes"`
}

func requireCounts(policy io.Reader) error {
	var written counts
	if err := json.NewDecoder(policy).Decode(&written); err != nil {
		return err
	}
	if at := written.missing(); at != "" {
		return fmt.Errorf("%s.count is missing or null: write a number, of which 0 refuses all", at)
	}
	return nil
}

// missing names the first limit or exception that has no count.
func (c *counts) missing() string {
	for i, limit := range c.RateLimits {
		if limit.Count == nil {
			return fmt.Sprintf("rateLimits[%d]", i)
		}
		for j, exception := range limit.Exceptions {
			if exception.Count == nil {
				return fmt.Sprintf("rateLimits[%d].exceptions[%d]", i, j)
			}
		}
	}
	for i := range c.Routes {
		if at := c.Routes[i].missing(); at != "" {
			return fmt.Sprintf("routes[%d].%s", i, at)
		}
	}
	return ""
}
