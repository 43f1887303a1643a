package serving

import (
	"fmt"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/serving/internal/requests"
	"github.com/allocsim/allocsim/units"
)

// Policy is a way to hold requests' tokens in a pool, with its options resolved. It is immutable,
// and can start any number of runs.
type Policy struct {
	name, text string
	options    policyOptions
}

// policyOptions is a pointer to a struct of options.
type policyOptions interface {
	start(*setup) (cache, error)
}

// cache is the memory of one run. It sets the room of the requests that it serves.
type cache interface {
	// canHold reports whether the request could run to its end if it had the pool to itself.
	canHold(r *request) bool
	// admit finds memory for a waiting request's next tokens, of which it schedules at most chunk. If
	// it does, it sets computed to the tokens that were cached. alone says that nothing runs.
	admit(r *request, chunk int, alone bool) bool
	// grow finds memory for a running request's first end tokens. If it fails, it changes nothing.
	grow(r *request, end int) bool
	release(r *request)
	usage() usage
	// elapse lets time pass, and returns the time that the cache's own work has taken since the last call.
	elapse(length units.Nanos) (stall units.Nanos, err error)
	// finish adds what only the cache knows to the row.
	finish() error
}

// usage is the state of a pool, in tokens' worth of memory.
type usage struct {
	// size is 0 for an unlimited cache.
	size float64
	// held is what running requests have, and cached what is free but can still be hit.
	held, cached float64
	// shared is how much less they hold than they would if each had its own copy.
	shared float64
}

type definition struct {
	name, summary string
	defaults      func() policyOptions
}

const pagedName, maxName = "vllm", "max"

var definitions = []definition{
	{pagedName, "vLLM's paged cache, with prefix caching and preemption", func() policyOptions { return &pagedOptions{Eviction: leastRecentName} }},
	{maxName, "one contiguous range for a request, as long as max_model_len", reserving(reserveMax)},
	{"pow2", "one contiguous range for the prompt and the output rounded up to a power of two", reserving(reservePow2)},
	{"oracle", "one contiguous range for exactly the prompt and the output", reserving(reserveExact)},
	{"vattention", "a virtual range for a request, which the driver fills page by page", func() policyOptions { return &virtualOptions{Tensors: "separate"} }},
}

// ParsePolicy resolves a SPEC: "NAME" or "NAME:key=value,key=value". Commas inside brackets do not split.
func ParsePolicy(spec string) (Policy, error) {
	name, settings, err := options.ParseSpec(spec)
	if err != nil {
		return Policy{}, fmt.Errorf("policy %q: %w", spec, err)
	}
	var names []string
	for _, d := range definitions {
		if names = append(names, d.name); d.name != name {
			continue
		}
		values := d.defaults()
		if err := options.Apply(values, settings); err != nil {
			return Policy{}, fmt.Errorf("policy %s: %w", name, err)
		}
		changed := options.Changed(options.Describe(d.defaults()), options.Describe(values))
		return Policy{name: name, text: options.FormatSpec(name, changed), options: values}, nil
	}
	if _, err := policies.Parse(name); err == nil {
		return Policy{}, fmt.Errorf("%s is an allocator; a KV cache uses it under max, pow2 or oracle, as in oracle:allocator=%[1]s", name)
	}
	return Policy{}, fmt.Errorf("unknown KV cache policy %q: %s", name, suggest.Hint(name, names))
}

// String returns the SPEC without the options that have their defaults.
func (p Policy) String() string { return p.text }

// Paged reports whether the policy is vLLM's, the only one that has a release, prefix caching and a watermark.
func (p Policy) Paged() bool { return p.options == nil || p.name == pagedName }

// List describes the policies, with the eviction orders that are registered, and last the generator.
func List() []policies.Info {
	var infos []policies.Info
	add := func(name, summary string, defaults any) {
		info := policies.Info{Name: name, Summary: summary}
		for _, f := range options.Describe(defaults) {
			if f.Key == "eviction" {
				f.Choices, f.Help = describeEvictions(f.Help)
			}
			info.Options = append(info.Options, policies.OptionInfo{Key: f.Key, Kind: f.Kind, Default: f.Text, Choices: f.Choices, Help: f.Help})
		}
		infos = append(infos, info)
	}
	for _, d := range definitions {
		add(d.name, d.summary, d.defaults())
	}
	add(requests.ChatName, "the generator of requests: conversations with shared system prompts", &requests.DefaultChat)
	return infos
}
