package compile

import (
	"time"

	"github.com/fusebox-operator/fusebox/api/v1alpha1"
	"github.com/fusebox-operator/fusebox/proxy/spec"
)

func (c *compiler) cache(in *v1alpha1.Cache) *spec.Cache {
	if in == nil {
		return nil
	}
	return &spec.Cache{
		TTL:           c.duration("cache.ttl", in.TTL, 0),
		ByTrace:       c.choice("cache.sharedBy", in.SharedBy, "Pod", "Trace"),
		IgnoreHeaders: in.IgnoreHeaders,
	}
}

func coalesce(in *v1alpha1.Coalesce) *spec.Coalesce {
	if in == nil {
		return nil
	}
	return &spec.Coalesce{IgnoreHeaders: in.IgnoreHeaders}
}

func (c *compiler) collapse(in *v1alpha1.Collapse) *spec.Collapse {
	if in == nil {
		return nil
	}
	return &spec.Collapse{
		Window:     c.duration("collapse.window", in.Window, 10*time.Millisecond),
		MaxBatch:   number(in.MaxBatch, 100),
		Key:        *key(&in.Key),
		BatchPath:  in.BatchPath,
		ItemsField: in.ItemsField,
		KeyField:   in.KeyField,
	}
}
