package serving

import (
	"math/bits"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

// reservation returns the tokens to set aside for a request, before they are cut down to max_model_len.
type reservation func(r *request) int

// The three of the PagedAttention paper (Kwon et al., SOSP 2023). Only the first can do without
// knowing the output's length.
func reserveMax(*request) int     { return longestContext }
func reservePow2(r *request) int  { return r.prompt + 1<<bits.Len(uint(r.final-r.prompt-1)) }
func reserveExact(r *request) int { return r.final }

type contiguousOptions struct {
	Allocator string `option:"allocator" help:"the SPEC of any allocator policy, in brackets if it has commas"`

	reserve   reservation
	allocator policies.Spec
}

// reserving starts from the paper's allocator: a plain buddy system, in a pool that is taken at the start.
func reserving(reserve reservation) func() policyOptions {
	return func() policyOptions {
		o := &contiguousOptions{Allocator: "buddy:enable_split_optimization=false,preallocate=true", reserve: reserve}
		_ = o.Validate() // It only respells this SPEC.
		return o
	}
}

func (o *contiguousOptions) Validate() (err error) {
	if o.allocator, err = policies.Parse(o.Allocator); err != nil {
		return options.Errorf("allocator", "option allocator: %w", err)
	}
	if o.Allocator = o.allocator.String(); o.allocator.Traits().NeedsFuture {
		return options.Errorf("allocator", "option allocator: %s needs all requests in advance, and here they depend on its answers", o.allocator.Name())
	}
	return nil
}

// contiguousCache gives a request one range at its admission, which is never shared, grown or taken away.
type contiguousCache struct {
	onDevice
	reserve reservation
	// An empty pool is known to have room for fitting tokens in one range, and none for unfitting.
	fitting, unfitting int
	// refused is the request that found no room, until some is freed. To ask again would only repeat
	// the allocator's search, and any copying that it does.
	refused *request
}

func (o *contiguousOptions) start(s *setup) (cache, error) {
	device, err := startDevice(s, o.allocator, s.Hardware)
	return &contiguousCache{onDevice: device, reserve: o.reserve, unfitting: longestContext + 1}, err
}

func (c *contiguousCache) tokensFor(r *request) int { return min(c.reserve(r), c.Settings.MaxModelLen) }

// canHold tries an empty device, since only the allocator knows how it rounds. A request that was
// simply queued would hold up all others until the pool had drained.
func (c *contiguousCache) canHold(r *request) bool {
	tokens := c.tokensFor(r)
	if tokens > c.fitting && tokens < c.unfitting {
		empty, err := sim.NewDevice(c.config)
		if err == nil {
			_, err = empty.Alloc(units.Bytes(tokens) * c.tokenBytes)
		}
		if c.served(err) {
			c.fitting = tokens
		} else {
			c.unfitting = tokens
		}
	}
	return tokens <= c.fitting
}

func (c *contiguousCache) admit(r *request, _ int, _ bool) bool {
	if r == c.refused {
		return false
	}
	tokens, before := c.tokensFor(r), c.device.InUse()
	slot, err := c.device.Alloc(units.Bytes(tokens) * c.tokenBytes)
	if !c.served(err) {
		c.refused = r
		return false
	}
	r.slot, r.room = slot, tokens
	c.allocated += float64(c.device.InUse() - before)
	return true
}

func (c *contiguousCache) grow(*request, int) bool { return true }

func (c *contiguousCache) release(r *request) {
	c.served(c.device.Free(r.slot))
	c.refused = nil
}

func (c *contiguousCache) usage() usage { return c.usageOf(c.device.InUse()) }
