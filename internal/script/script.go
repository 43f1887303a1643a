// Package script turns short texts into traces, for tests. Steps are separated by newlines or
// semicolons; each is an operation, then for most a block's name, then arguments:
//
//	alloc a 1MiB [stream=1] [pool=1] [align=4096] [site=1] [pinned] [failed] [saved|restored]      (also: reserve)
//	free a                  (also: free_request, free_complete, claim, release)
//	empty_cache [pool=1]
//	compute NAME [ops=N] [bytes=SIZE] [time=5us] [occupancy=50] [uses=a,b] [stream=1]
//	sync [time=5us]
//	phase [NAME]
//	configure SETTINGS [pool=1]
//	segment_alloc 2MiB [address=0x1000]      (also: segment_free, segment_map, segment_unmap, hole)
//	wait 10us               (the host works until the next step)
package script

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

type parser struct {
	batch model.Batch
	now   units.Nanos
	pool  slots.Pool[model.Slot]
	live  map[string]model.Slot
	// sites is the highest site named. Site n is line n of the file "script", unless the header has its stack.
	sites int
}

// Parse returns the trace that a script describes. The starting blocks of header go by their IDs.
func Parse(header model.Header, text string) (*model.Trace, error) {
	p := parser{live: map[string]model.Slot{}}
	for _, block := range header.Start.Blocks {
		p.live[block.ID] = p.pool.Take()
	}
	for step := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == '\n' || c == ';' }) {
		if words := strings.Fields(step); len(words) > 0 {
			if err := p.step(words[0], words[1:]); err != nil {
				return nil, fmt.Errorf("step %q: %w", strings.TrimSpace(step), err)
			}
		}
	}
	for line := len(header.Stacks) + 1; line <= p.sites; line++ {
		header.Stacks = append(header.Stacks, []model.Frame{{File: "script", Line: line}})
	}
	header.Name, header.Format, header.Clock = "script", "script", model.HostClock
	header.Hash = fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	return model.New(&header, func(yield func(*model.Batch, error) bool) { yield(&p.batch, nil) })
}

func opNamed(name string) (model.Op, error) {
	for op := model.Alloc; op <= model.Hole; op++ {
		if op.String() == name {
			return op, nil
		}
	}
	return 0, errors.New("no such operation")
}

// take removes the first of the words; it is empty if there is none.
func take(words *[]string) string {
	if len(*words) == 0 {
		return ""
	}
	word := (*words)[0]
	*words = (*words)[1:]
	return word
}

func (p *parser) step(name string, words []string) (err error) {
	if name == "wait" {
		length, err := options.ParseDuration(take(&words))
		p.now += length
		return err
	}
	e, work, id := model.Event{Time: p.now}, model.Work{}, ""
	if e.Op, err = opNamed(name); err != nil {
		return err
	}
	switch e.Op {
	case model.Alloc, model.Reserve:
		id = take(&words)
		e.Slot = p.pool.Take()
		p.live[id] = e.Slot
		e.Size, err = units.ParseBytes(take(&words))
	case model.Free, model.FreeRequest, model.FreeComplete, model.Claim, model.Release:
		id = take(&words)
		e.Slot, err = p.slot(id)
	case model.Compute, model.Phase, model.Configure:
		work.Name = take(&words)
	case model.SegmentAlloc, model.SegmentFree, model.SegmentMap, model.SegmentUnmap, model.Hole:
		e.Size, err = units.ParseBytes(take(&words))
	}
	for _, word := range words {
		err = errors.Join(err, p.argument(&e, &work, word))
	}
	if e.Failed || e.Op == model.Free || e.Op == model.FreeComplete || e.Op == model.Release {
		p.pool.Give(e.Slot)
		delete(p.live, id)
	}
	if e.Op == model.Compute || e.Op == model.Sync || e.Op == model.Phase || e.Op == model.Configure {
		p.batch.Work = append(p.batch.Work, work)
		e.Work = int32(len(p.batch.Work))
	}
	p.batch.Events, p.batch.IDs = append(p.batch.Events, e), append(p.batch.IDs, id)
	return err
}

func (p *parser) slot(id string) (model.Slot, error) {
	slot, ok := p.live[id]
	if !ok {
		return 0, fmt.Errorf("%q is not live", id)
	}
	return slot, nil
}

func (p *parser) argument(e *model.Event, work *model.Work, word string) (err error) {
	key, value, _ := strings.Cut(word, "=")
	number, numberErr := strconv.ParseUint(value, 0, 64)
	switch key {
	case "pinned":
		e.Pinned = true
	case "failed":
		e.Failed = true
	case "saved":
		e.Place = model.Saved
	case "restored":
		e.Place = model.Restored
	case "stream":
		e.Stream, err = model.Stream(number), numberErr
	case "pool":
		e.Pool, err = model.Pool(number), numberErr
	case "site":
		e.Stack, err = int32(number), numberErr
		p.sites = max(p.sites, int(e.Stack))
	case "align":
		e.Alignment, err = uint32(number), numberErr
	case "address":
		e.Address, err = units.Address(number), numberErr
	case "ops":
		work.Operations, err = int64(number), numberErr
	case "occupancy":
		work.Occupancy, err = float64(number), numberErr
	case "bytes":
		work.Bytes, err = units.ParseBytes(value)
	case "time":
		work.Duration, err = options.ParseDuration(value)
	case "uses":
		for id := range strings.SplitSeq(value, ",") {
			slot, slotErr := p.slot(id)
			work.Buffers, err = append(work.Buffers, slot), errors.Join(err, slotErr)
		}
	default:
		err = fmt.Errorf("no such argument: %q", word)
	}
	return err
}
