package message

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/units"
)

const dumpFigure = `(\d+(?:\.\d+)?)([KMGT]iB|B|\b)`

var (
	dumpStart = regexp.MustCompile(`ran out of memory trying to allocate ` + dumpFigure + `(?: \(rounded to (\d+)\))?(?:.*requested by op (\S+))?`)
	region    = regexp.MustCompile(`Next region of size (\d+)`)
	// The oldest releases call a chunk that is in use just "Chunk".
	chunk      = regexp.MustCompile(`(InUse|Chunk|Free) +at (?:0x)?[0-9a-fA-F]+ of size (\d+)(?:.*(?:by op|allocation_annotation) (\S+))?`)
	inUseTotal = regexp.MustCompile(`(?:Sum Total of in-use chunks|\bInUse): +` + dumpFigure)
	poolTotal  = regexp.MustCompile(`(?:total_region_allocated_bytes_:|Total bytes in pool:|pool size) ` + dumpFigure)
	limit      = regexp.MustCompile(`(?:\bLimit: +|pool limit )` + dumpFigure)
)

// dump is what XLA's and TensorFlow's allocator logs when it fails: the request, each chunk of each
// region, and the totals. People often cut the list of chunks short, so it counts only if it adds up.
type dump struct {
	*advice.Message
	// inUse and pool are the totals as stated, and regions is the sum of the regions listed.
	inUse         *units.Bytes
	pool, regions units.Bytes
	// listed adds up the chunks, and regionSize is the size of the region that they are in.
	listed                  advice.Parts
	regionSize, largestHole units.Bytes
	holders                 map[string]*advice.Holder
}

func (r *reader) takeDump(line string) {
	if strings.Contains(line, "ran out of memory trying") {
		if found := dumpStart.FindStringSubmatch(line); found != nil {
			r.endDump()
			m := r.begin("bfc")
			if m.Request = size(m, found[1], found[2]); found[3] != "" {
				m.Request, m.Slack = size(m, found[3], ""), 0
			}
			// JAX names no operator.
			m.Source, m.Job.TensorFlow = plaintext.Valid(found[4]), found[4] != ""
			r.dump = &dump{Message: m, holders: map[string]*advice.Holder{}}
		}
		return
	}
	if r.dump == nil {
		return
	}
	if r.dump.take(line); strings.Contains(line, "MaxInUse:") {
		r.endDump()
	}
}

func (d *dump) take(line string) {
	if found := chunk.FindStringSubmatch(line); found != nil {
		d.addChunk(found[1] == "Free", size(d.Message, found[2], ""), plaintext.Valid(found[3]))
	} else if found := region.FindStringSubmatch(line); found != nil {
		d.regionSize = size(d.Message, found[1], "")
		d.regions = min(d.regions+d.regionSize, mostBytes)
	}
	if found := inUseTotal.FindStringSubmatch(line); found != nil {
		d.inUse = new(size(d.Message, found[1], found[2]))
	}
	if found := poolTotal.FindStringSubmatch(line); found != nil {
		d.pool = size(d.Message, found[1], found[2])
	}
	if found := limit.FindStringSubmatch(line); found != nil {
		d.Limit = size(d.Message, found[1], found[2])
	}
}

func (d *dump) addChunk(isFree bool, bytes units.Bytes, operator string) {
	part := &d.listed.Live
	switch {
	case isFree && bytes == d.regionSize:
		part, d.largestHole = &d.listed.IdleCache, max(d.largestHole, bytes)
	case isFree:
		part, d.largestHole = &d.listed.Pinned, max(d.largestHole, bytes)
	case operator != "" && operator != "UNKNOWN":
		if d.holders[operator] == nil {
			d.holders[operator] = &advice.Holder{Source: &operator}
		}
		d.holders[operator].Bytes += bytes
		d.holders[operator].Blocks++
	}
	*part = min(*part+bytes, mostBytes)
}

func (r *reader) endDump() {
	d := r.dump
	if r.dump = nil; d == nil {
		return
	}
	near := func(x, y units.Bytes) bool { return max(x-y, y-x) <= d.Slack }
	listed := d.listed.Live + d.listed.Pinned + d.listed.IdleCache
	switch pool := cmp.Or(d.pool, d.regions); {
	case d.inUse == nil: // The text ends before the totals, so chunks may be missing.
	case near(d.listed.Live, *d.inUse) && (pool > 0 && near(listed, pool) || pool == 0 && near(listed, d.Limit)):
		d.Pool, d.LargestHole = &d.listed, &d.largestHole
		for _, holder := range d.holders {
			d.Holders = append(d.Holders, *holder)
		}
		slices.SortFunc(d.Holders, func(x, y advice.Holder) int {
			return cmp.Or(cmp.Compare(y.Bytes, x.Bytes), cmp.Compare(*x.Source, *y.Source))
		})
	case cmp.Or(d.pool, d.Limit) > 0: // With no total, the pool is taken to be preallocated, as it is by default.
		d.Pool = &advice.Parts{Live: *d.inUse, Unseen: max(cmp.Or(d.pool, d.Limit)-*d.inUse, 0)}
	}
	if p := d.Pool; p != nil && (p.Live+p.Pinned+p.IdleCache+p.Unseen+d.Slack+units.MiB < d.Limit || d.regions > d.regionSize) {
		d.Policy = "bfc:preallocate=false"
	}
	r.keep(d.Message, "")
}
