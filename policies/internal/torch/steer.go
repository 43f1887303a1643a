package torch

import (
	"errors"
	"slices"

	"github.com/allocsim/allocsim/internal/chunks"
	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Prefer implements steer.Allocator.
func (t *allocator) Prefer(place units.Extent) { t.preferred = place }

// takePreferred makes a live block of exactly the preferred place, if a free block of the cache holds it.
func (t *allocator) takePreferred(c *cache, size units.Bytes) chunks.ID {
	place := units.Extent{Address: t.preferred.Address, Size: max(t.preferred.Size, size)}
	t.preferred = units.Extent{}
	found := t.freeBlocks([]*cache{c}, func(b *chunks.Chunk[block]) bool {
		return b.Address <= place.Address && place.End() <= b.End() && place.Address.Sub(b.Address)%t.Granule == 0
	})
	if len(found) == 0 {
		return chunks.None
	}
	id := found[0]
	c.free.Remove(t.blocks.At(id).Data.entry)
	if head := place.Address.Sub(t.blocks.At(id).Address); head > 0 {
		id = t.blocks.Split(id, head)
		t.index(c, found[0])
	}
	if t.blocks.At(id).Size > place.Size {
		t.index(c, t.blocks.Split(id, place.Size))
	}
	t.blocks.At(id).Data.state = stateLive
	return id
}

// Configure implements steer.Allocator. As in PyTorch, a string resets the oversize limit, the rounding
// and garbage collection, leaves expandable segments alone unless it names them, and changes no cap.
func (t *allocator) Configure(id model.Pool, conf string) error {
	o := defaults
	o.Expandable, o.LargeSegmentMB = t.expandable, int64(t.LargeSegment/units.MiB)
	settings, _, err := o.Translate([]options.Setting{{Key: "conf", Value: conf}})
	if err == nil {
		err = options.Parse(&o, settings)
	}
	if err != nil {
		return err
	}
	if id != 0 {
		if len(settings) != 1 || settings[0].Key != "expandable_segments" || o.Expandable {
			return errors.New("a private pool takes only expandable_segments:False")
		}
		t.pool(id).ordinary = true
		return nil
	}
	if slices.ContainsFunc(settings, func(s options.Setting) bool { return modelOnly[s.Key] }) || o.LargeSegmentMB != int64(t.LargeSegment/units.MiB) {
		return errors.New("the large segment size and the model's own options cannot change during a run")
	}
	was, next := t.rules, o.rules()
	t.expandable, t.gcThreshold = next.expandable, next.gcThreshold
	t.Divisions, t.MaxSplit, t.OversizeSlack = next.Divisions, next.MaxSplit, next.OversizeSlack
	initial := defaults.rules()
	t.overridden = t.overridden || was.MaxSplit != initial.MaxSplit && was.MaxSplit != t.MaxSplit ||
		was.Divisions != initial.Divisions && was.Divisions != t.Divisions || was.gcThreshold != 0 && was.gcThreshold != t.gcThreshold
	return nil
}

// expands reports whether a request to this cache is served with expandable segments.
func (t *allocator) expands(c *cache) bool { return t.expandable && !t.pools[c.pool].ordinary }
