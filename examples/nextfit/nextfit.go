package main

import (
	"slices"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/units"
)

type options struct {
	RegionSize units.Bytes `option:"region_size" min:"1" tune:"2MiB..1GiB" help:"least memory to take from the driver at a time"`
}

// nextFit takes the first hole that fits, searching on from where it last stopped. It keeps its
// holes in a slice, so every operation is linear in their number: plain, not fast.
//
// Invariant: holes are in address order, and two that touch lie in different regions.
type nextFit struct {
	env     policies.Env
	options options
	holes   []units.Extent
	starts  map[units.Address]bool // of regions, across which holes must not join
	rover   int
}

func init() {
	policies.Register(policies.Definition[options]{
		Name:     "next-fit",
		Summary:  "first fit that resumes where it last stopped",
		Defaults: options{RegionSize: 64 * units.MiB},
		Variants: []string{"region_size=16KiB"},
		New: func(env policies.Env, o options) (policies.Policy, error) {
			return &nextFit{env: env, options: o, starts: map[units.Address]bool{}}, nil
		},
	})
}

func (p *nextFit) Alloc(r policies.Request) (policies.Placement, error) {
	size := r.Size.RoundUp(p.env.Alignment)
	for tried := range p.holes {
		i := (p.rover + tried) % len(p.holes)
		hole := p.holes[i]
		block := units.Extent{Address: hole.Address.RoundUp(r.Alignment), Size: size}
		if block.End() > hole.End() {
			continue
		}
		p.holes, p.rover = slices.Delete(p.holes, i, i+1), i
		p.addHole(hole.Address, block.Address)
		p.addHole(block.End(), hole.End())
		return policies.Placement{Address: block.Address, Size: size}, nil
	}
	region := max(size+r.Alignment-p.env.Alignment, p.options.RegionSize).RoundUp(p.env.PageSize)
	base, err := p.env.Driver.Alloc(region)
	if err != nil {
		return policies.Placement{}, err
	}
	p.starts[base] = true
	p.addHole(base, base.Add(region))
	return p.Alloc(r)
}

func (p *nextFit) Free(b policies.Block) { p.addHole(b.Address, b.Address.Add(b.Size)) }

// addHole adds the addresses from start up to end, joined with their neighbours.
func (p *nextFit) addHole(start, end units.Address) {
	if start == end {
		return
	}
	from := 0
	for from < len(p.holes) && p.holes[from].Address < start {
		from++
	}
	to := from
	if to < len(p.holes) && p.holes[to].Address == end && !p.starts[end] {
		end = p.holes[to].End()
		to++
	}
	if from > 0 && p.holes[from-1].End() == start && !p.starts[start] {
		from--
		start = p.holes[from].Address
	}
	p.holes = slices.Replace(p.holes, from, to, units.Extent{Address: start, Size: end.Sub(start)})
}
