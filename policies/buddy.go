package policies

import (
	"cmp"
	"fmt"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/policies/internal/freelist"
	"github.com/allocsim/allocsim/policies/internal/heapcore"
	"github.com/allocsim/allocsim/policies/internal/mover"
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
// Many buddy allocators take the oldest block of the smallest order instead, which would make the
// footprint follow the capacity. Defragmentation moves live blocks, so it is off by default.
type buddy struct {
	*heapcore.Policy
	options buddyOptions
	tracker *buddyTracker // nil without tracking
	// fragmentedFrees counts the frees after which auto_defrag would have called for a pass.
	fragmentedFrees int64
}

type buddyOptions struct {
	MinBlockSize      units.Bytes `option:"min_block_size" help:"size of the smallest block: a power of two, raised to the device's alignment" min:"1" tune:"256..1MiB"`
	MaxAllocationSize units.Bytes `option:"max_allocation_size" help:"larger requests are rejected; 0 is no limit" tune:"-"`
	Coalescing        bool        `option:"enable_coalescing" help:"merge a freed block with its buddy; if off, only a defragmentation pass merges"`
	SplitOptimization bool        `option:"enable_split_optimization" help:"leave the unused tail of a rounded block free"`
	Tracking          bool        `option:"enable_tracking" help:"report splits, merges, waste and free blocks by size in policy_stats" tune:"-"`
	AccessAnalysis    bool        `option:"enable_access_analysis" help:"report accesses, lifetimes and idle time, and make defrag=incremental move idle blocks first"`
	AutoDefrag        bool        `option:"auto_defrag" help:"defragment at a failure and above defrag_threshold; compacts unless defrag says otherwise"`
	Threshold         float64     `option:"defrag_threshold" help:"external fragmentation above which auto_defrag runs a pass; without it such frees are only counted" min:"0" max:"1"`
	heapcore.ArenaOptions
	mover.Options
	// dryRun: a threshold was given, but frees above it are only counted.
	dryRun bool
}

var defaultBuddy = buddyOptions{
	MinBlockSize: 256, Coalescing: true, SplitOptimization: true, Tracking: true, Threshold: 0.5, Options: mover.Defaults,
}

func init() {
	Register(Definition[buddyOptions]{
		Name:     "buddy",
		Summary:  "binary buddy: blocks of powers of two that split and merge in pairs",
		Defaults: defaultBuddy,
		New:      newBuddy,
		Traits:   func(o buddyOptions) Traits { return Traits{MovesData: o.moving().Enabled()} },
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

// Resolve gives a defrag_threshold its meaning. Beside defrag it turns auto_defrag on, so that it
// means what it means for other policies. With auto_defrag off it asks for a dry run.
func (o *buddyOptions) Resolve(r *options.Resolution) error {
	switch {
	case o.MinBlockSize != freelist.BuddyAlignment(o.MinBlockSize):
		return options.Errorf("min_block_size", "option min_block_size must be a power of two")
	case o.AutoDefrag && !o.Enabled() && o.OnGrow && r.Given("defrag_on_grow"):
		return options.Errorf("defrag_on_grow", "option defrag_on_grow has no effect without %s", mover.Any())
	case o.AutoDefrag || !r.Given("defrag_threshold"):
	case o.Enabled() && !r.Given("auto_defrag"):
		o.AutoDefrag = true
	default:
		o.dryRun = true
		r.Keep("defrag_threshold")
		r.Notes = append(r.Notes, "without auto_defrag=true, defrag_threshold starts no pass: it only counts frees_above_threshold in policy_stats")
	}
	return cmp.Or(o.ArenaOptions.Resolve(r), o.moving().Check(r, !o.Preallocate))
}

// Format spells out auto_defrag=false where Resolve would otherwise turn it on.
func (o *buddyOptions) Format(settings []options.Setting) []options.Setting {
	if o.dryRun && o.Enabled() {
		return append(settings, options.Setting{Key: "auto_defrag", Value: "false"})
	}
	return settings
}

func (o buddyOptions) moving() mover.Settings {
	s := mover.Settings{Options: o.Options, Threshold: mover.NoThreshold}
	if o.AutoDefrag {
		s.Threshold = o.Threshold
		if !s.Enabled() {
			s.Defrag, s.OnGrow = mover.Compact, false
		}
	}
	return s
}

func newBuddy(env Env, o buddyOptions) (Policy, error) {
	rules := heapcore.Rules{
		Index: freelist.BuddyFit(), Lowest: freelist.BuddyFit, RoomIn: freelist.Interval.BuddyRoom,
		Granule: o.MinBlockSize, NoMerge: !o.Coalescing, Measured: o.dryRun,
	}
	core, err := mover.NewHeap(env, rules, o.ArenaOptions, o.moving())
	if err != nil {
		return nil, err
	}
	b := &buddy{Policy: core, options: o}
	if o.Tracking {
		b.tracker = &buddyTracker{end: core.Arena.Limit.RoundDown(core.Granule)}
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
	shape := b.ShapeOf(&r)
	whole := freelist.BuddyAlignment(shape.Size)
	shape.Alignment = max(shape.Alignment, whole)
	if !b.options.SplitOptimization {
		shape.Size = whole
	}
	block, hole, err := b.Place(&r, shape)
	if err == nil && b.tracker != nil {
		b.tracker.allocated(r.Size, b.List.Interval(b.Chunks[r.Slot]), hole)
	}
	return Placement{Address: block.Address, Size: block.Size}, err
}

func (b *buddy) Free(freed Block) {
	block := b.List.Interval(b.Chunks[freed.Slot])
	hole := b.Remove(freed.Slot)
	if b.tracker != nil {
		b.tracker.freed(block, hole)
	}
	if b.options.dryRun && b.Fragmentation() > b.options.Threshold {
		b.fragmentedFrees++
	}
}

func (b *buddy) Stats() Stats {
	stats := b.Policy.Stats()
	if stats.Other == nil {
		stats.Other = map[string]float64{}
	}
	if b.tracker != nil {
		b.tracker.report(stats, b.List, b.Arena.Mapped)
	}
	if b.options.dryRun {
		stats.Other["frees_above_threshold"] = float64(b.fragmentedFrees)
	}
	return stats
}
