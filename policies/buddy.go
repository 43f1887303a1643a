package policies

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/freelist"
	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/units"
)

// buddy is a binary buddy allocator. A request is rounded up to a power of two and takes the lowest
// free block of at least that size, which is halved, keeping the lower half, until it fits. A freed
// block merges with its buddy for as long as that is free. A capacity that is not a power of two is
// several top-level blocks.
//
// With the split optimisation a request takes only the blocks that it reaches into, one for each
// set bit of its size in smallest blocks, and the rest of its power of two stays open to others.
//
// Invariant: a block lies at a multiple of its size rounded up to a power of two. Each operation
// takes expected O(log n) time for n holes, however many blocks it splits or merges, because free
// blocks that touch are stored as one hole (see freelist.BuddyFit).
//
// Departures from optirs 0.3.1, whose options these are: the lowest block is taken, not the oldest
// of the smallest order, which would make the footprint follow the capacity; any request that fits
// is served by default; and defragmentation moves live blocks, so it is off by default.
type buddy struct {
	*heapPolicy
	options buddyOptions
	tracker *buddyTracker // nil without tracking
	// fragmentedFrees counts the frees after which auto_defrag would have called for a pass.
	fragmentedFrees int64
}

type buddyOptions struct {
	MinBlockSize      units.Bytes `option:"min_block_size" help:"size of the smallest block: a power of two, raised to the device's alignment" min:"1"`
	MaxAllocationSize units.Bytes `option:"max_allocation_size" help:"larger requests are rejected; 0 is no limit"`
	Coalescing        bool        `option:"enable_coalescing" help:"merge a freed block with its buddy; if off, only a defragmentation pass merges"`
	SplitOptimization bool        `option:"enable_split_optimization" help:"leave the unused tail of a rounded block free"`
	Tracking          bool        `option:"enable_tracking" help:"report splits, merges, waste and free blocks by size in policy_stats"`
	AccessAnalysis    bool        `option:"enable_access_analysis" help:"report accesses, lifetimes and idle time, and make defrag=incremental move idle blocks first"`
	AutoDefrag        bool        `option:"auto_defrag" help:"defragment at a failure and above defrag_threshold; compacts unless defrag says otherwise"`
	Threshold         float64     `option:"defrag_threshold" help:"external fragmentation above which auto_defrag runs a pass; without it such frees are only counted" min:"0" max:"1"`
	heapOptions
	defragOptions
}

var defaultBuddy = buddyOptions{
	MinBlockSize: 256, Coalescing: true, SplitOptimization: true, Tracking: true, Threshold: 0.5, defragOptions: defaultDefrag,
}

func init() {
	Register(Definition[buddyOptions]{
		Name:      "buddy",
		Summary:   "binary buddy: blocks of powers of two that split and merge in pairs",
		Defaults:  defaultBuddy,
		New:       newBuddy,
		Traits:    func(o buddyOptions) Traits { return Traits{MovesData: o.moving().enabled()} },
		translate: translateBuddy,
		format:    formatBuddy,
		Variants: []string{
			"min_block_size=64KiB,enable_tracking=false,preallocate=true",
			"max_allocation_size=1GiB,enable_split_optimization=false",
			"enable_coalescing=false,defrag_threshold=0.3",
			"enable_coalescing=false,auto_defrag=true,defrag_cooldown=100us",
			"defrag=compact,pinned_fraction=0.2",
			"defrag=window,enable_split_optimization=false",
			"defrag=incremental,enable_access_analysis=true,enable_coalescing=false,auto_defrag=true,defrag_threshold=0.2",
		},
	})
}

// translateBuddy settles what depends on whether an option was given at all. A defrag_threshold
// beside defrag turns auto_defrag on, so that it means what it means for other policies.
func translateBuddy(settings []options.Setting) ([]options.Setting, []string, error) {
	given := map[string]string{"defrag": defragNone}
	for _, s := range settings {
		given[s.Key] = s.Value
	}
	isOn := func(key string) bool { return strings.EqualFold(given[key], "true") }
	if isOn("auto_defrag") {
		if isOn("defrag_on_grow") && given["defrag"] == defragNone {
			return nil, nil, withoutEffect("defrag_on_grow", anyDefrag)
		}
		return settings, nil, nil
	}
	_, autoGiven := given["auto_defrag"]
	threshold, err := strconv.ParseFloat(given["defrag_threshold"], 64)
	switch {
	case err != nil: // There is none, or it will be refused.
	case !autoGiven && given["defrag"] != defragNone:
		settings = append(settings, options.Setting{Key: "auto_defrag", Value: "true"})
	case threshold != defaultBuddy.Threshold:
		return settings, []string{"without auto_defrag=true, defrag_threshold starts no pass: it only counts frees_above_threshold in policy_stats"}, nil
	}
	return settings, nil, nil
}

// formatBuddy spells out auto_defrag=false where translateBuddy would otherwise turn it on.
func formatBuddy(changed []options.Setting) []options.Setting {
	has := func(key string) bool {
		return slices.ContainsFunc(changed, func(s options.Setting) bool { return s.Key == key })
	}
	if has("defrag") && has("defrag_threshold") && !has("auto_defrag") {
		return append(changed, options.Setting{Key: "auto_defrag", Value: "false"})
	}
	return changed
}

func (o buddyOptions) moving() defragSettings {
	s := defragSettings{defragOptions: o.defragOptions, threshold: noThreshold}
	if o.AutoDefrag {
		s.threshold = o.Threshold
		if !s.enabled() {
			s.Defrag, s.OnGrow = defragCompact, false
		}
	}
	return s
}

func (o buddyOptions) Validate() error {
	if o.MinBlockSize != freelist.BuddyAlignment(o.MinBlockSize) {
		return &options.Error{Key: "min_block_size", Err: errors.New("option min_block_size must be a power of two")}
	}
	return o.moving().validate(!o.Preallocate)
}

func newBuddy(env Env, o buddyOptions) (Policy, error) {
	rules := heapRules{
		index: freelist.BuddyFit(), lowest: freelist.BuddyFit, granule: o.MinBlockSize,
		noMerge: !o.Coalescing, gauged: !o.AutoDefrag && o.Threshold != defaultBuddy.Threshold,
	}
	core, err := newHeapPolicy(env, rules, o.heapOptions, o.moving())
	if err != nil {
		return nil, err
	}
	b := &buddy{heapPolicy: core, options: o}
	if o.Tracking {
		b.tracker = &buddyTracker{end: core.heap.limit.RoundDown(core.granule)}
	}
	if o.AccessAnalysis {
		return &watchedBuddy{buddy: b, host: env.Host}, nil
	}
	return b, nil
}

func (b *buddy) Alloc(r Request) (Placement, error) {
	if most := b.options.MaxAllocationSize; most > 0 && r.Size > most {
		return Placement{}, fmt.Errorf("%w: %d bytes exceed max_allocation_size, %s", ErrRejected, r.Size, most.Exact())
	}
	shape := b.shapeOf(&r)
	whole := freelist.BuddyAlignment(shape.Size)
	shape.Alignment = max(shape.Alignment, whole)
	if !b.options.SplitOptimization {
		shape.Size = whole
	}
	block, hole, err := b.place(&r, shape)
	if err == nil && b.tracker != nil {
		b.tracker.allocated(r.Size, b.list.Run(b.homes[r.Slot]), hole)
	}
	return Placement{Address: block.Address, Size: block.Size}, err
}

func (b *buddy) Free(freed Block) {
	block := b.list.Run(b.homes[freed.Slot])
	hole := b.release(freed.Slot)
	if b.tracker != nil {
		b.tracker.freed(block, hole)
	}
	if b.countsFrees() && b.fragmentation() > b.options.Threshold {
		b.fragmentedFrees++
	}
}

func (b *buddy) countsFrees() bool { return b.gauge != nil && !b.options.AutoDefrag }

func (b *buddy) Stats() Stats {
	stats := b.heapPolicy.Stats()
	if stats.Other == nil {
		stats.Other = map[string]float64{}
	}
	if b.tracker != nil {
		b.tracker.report(stats, b.list, b.heap.mapped)
	}
	if b.countsFrees() {
		stats.Other["frees_above_threshold"] = float64(b.fragmentedFrees)
	}
	return stats
}
