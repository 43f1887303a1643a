package policies

import (
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/policies/heap"
	"github.com/allocsim/allocsim/trace"
)

// callSite is best fit that keeps long-lived blocks apart from the others. It expects a block to be
// long-lived if the earlier blocks of its call site were, on average, with those still live counted
// at their present age. The block takes best-fit's hole, and there the end beside a block of its own
// kind, so that what short-lived blocks leave joins into large holes. Requests with no site count as one.
//
// Time is counted in requests, so placement does not depend on the device or on stalls. Learning
// takes constant time for each request and each free.
type callSite struct {
	options callSiteOptions
	host    Host
	sites   []siteHistory // by Site
	blocks  []siteBlock   // by slot
	// now is the ordinal of the latest request, and expectedLong counts those placed as long-lived.
	now, expectedLong int64
}

type callSiteOptions struct {
	LongLife int64 `option:"long_life" min:"1" max:"1000000" help:"mean lifetime, in requests, from which a site's blocks count as long-lived"`
}

// siteHistory sums the lives of a site's blocks. Their ages add up to balance + live*now, since
// balance has the time of each free less that of each request.
type siteHistory struct{ blocks, live, balance int64 }

type siteBlock struct {
	site Site
	long bool
}

func init() {
	Register(heap.Define(heap.Definition[callSiteOptions]{
		Name:     "call-site",
		Summary:  "best fit that learns which call sites make long-lived blocks, and keeps those apart",
		Defaults: callSiteOptions{LongLife: 100},
		Variants: []string{"long_life=30"},
		New:      func(env Env, o callSiteOptions) heap.Rule { return &callSite{options: o, host: env.Host} },
	}))
}

func (c *callSite) Place(r Request, holes *heap.Holes) heap.Spot {
	c.now = r.Ordinal
	hole, long := holes.Smallest(), c.expectsLong(c.host.Site())
	if below, above := hole.Neighbours(); c.isLong(below) != long && c.isLong(above) == long {
		return hole.High()
	}
	return hole.Low()
}

func (c *callSite) expectsLong(site Site) bool {
	h := slots.At(&c.sites, site)
	return h.blocks > 0 && (h.balance+h.live*c.now)/h.blocks >= c.options.LongLife
}

// isLong counts the bottom of the arena as a block that never goes.
func (c *callSite) isLong(slot trace.Slot) bool { return slot < 0 || c.blocks[slot].long }

func (c *callSite) Placed(r Request) {
	site := c.host.Site()
	block := siteBlock{site: site, long: c.expectsLong(site)}
	if *slots.At(&c.blocks, r.Slot) = block; block.long {
		c.expectedLong++
	}
	h := &c.sites[site]
	h.blocks, h.live, h.balance = h.blocks+1, h.live+1, h.balance-c.now
}

func (c *callSite) Freed(slot trace.Slot) {
	h := &c.sites[c.blocks[slot].site]
	h.live, h.balance = h.live-1, h.balance+c.now
}

func (c *callSite) Stats() Stats {
	stats := Stats{Other: map[string]float64{"expected_long_lived": float64(c.expectedLong)}}
	if len(c.sites) == 1 {
		stats.Warnings = []string{"The trace has no call stacks, so call-site cannot tell one request from another."}
	}
	return stats
}
