package message

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/advice"
	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/units"
)

// dumpFigure is exact bytes, or a rounded figure with its unit.
const dumpFigure = `(\d+(?:\.\d*)?)([KMGT]iB|B)?`

var (
	dumpRequest = phrase(`^ran out of memory trying to allocate (\d+(?:\.\d+)?)([KMGT]iB|B)(?:\(rounded to (\d+)\))?`)
	// The oldest releases call a chunk that is in use just "Chunk".
	regionOrChunk = phrase(`Next region of size (\d+)|(InUse|Chunk|Free) at [0-9a-fA-Fx|]+ of size (\d+)` +
		`(?:(?:tag[a-z]{1,20}?)?(?:by op|allocation_annotation)(.{1,400}?)(?:action_count|next\d))?`)
	inUseTotal = phrase(`(?:Sum Total of in-use chunks|InUse):` + dumpFigure)
	poolTotal  = phrase(`(?:total_region_allocated_bytes_:|Total bytes in pool:|pool size)` + dumpFigure)
	limit      = phrase(`(?:Limit:|pool limit)` + dumpFigure)
)

// A dump may have millions of chunks, so it is read in pieces. They overlap by more than a chunk's line takes.
const pieceLength, overlap = 64 << 10, 2 << 10

// dump is what XLA's and TensorFlow's allocator logs when it fails: the request, each chunk of each
// region, and the totals. People often cut the list of chunks short, so it counts only if it adds up.
type dump struct {
	*advice.Message
	from origin
	// unread is squeezed text.
	unread []byte
	// totals has the last match of inUseTotal, poolTotal and limit. regions is the sum of the regions listed.
	totals  map[*regexp.Regexp][]string
	regions units.Bytes
	// listed adds up the chunks, and regionSize is the size of the region that they are in.
	listed                  advice.Parts
	regionSize, largestHole units.Bytes
	holders                 map[string]*advice.Holder
}

func newDump(line int, from origin) *dump {
	return &dump{
		Message: &advice.Message{Line: line, Policy: "bfc"}, from: from,
		totals: map[*regexp.Regexp][]string{}, holders: map[string]*advice.Holder{},
	}
}

// extend reports whether the dump is complete.
func (d *dump) extend(text string) bool {
	const last = "MaxInUse:"
	from := max(len(d.unread)-len(last), 0)
	d.unread = append(d.unread, text...)
	if end := bytes.Index(d.unread[from:], []byte(last)); end >= 0 {
		d.unread = d.unread[:from+end]
		return true
	}
	if len(d.unread) > pieceLength {
		d.read(len(d.unread) - overlap)
	}
	return false
}

// read takes the request, the totals, and the regions and chunks that begin before an offset of the unread text.
func (d *dump) read(before int) {
	text := string(d.unread)
	if found := dumpRequest.FindStringSubmatch(text); found != nil && found[3] != "" {
		d.Request = size(d.Message, found[3], "")
	} else if found != nil {
		d.Request = size(d.Message, found[1], found[2])
	}
	for _, total := range []*regexp.Regexp{inUseTotal, poolTotal, limit} {
		for _, found := range total.FindAllStringSubmatch(text, -1) {
			if lostUnit := found[2] == "" && strings.Contains(found[1], "."); !lostUnit {
				d.totals[total] = found
			}
		}
	}
	for _, at := range regionOrChunk.FindAllStringSubmatchIndex(text, -1) {
		group := func(i int) string { return text[max(at[2*i], 0):max(at[2*i+1], 0)] }
		if at[0] >= before {
			break
		} else if group(1) == "" {
			d.addChunk(group(2) == "Free", size(d.Message, group(3), ""), plaintext.Valid(strings.Clone(group(4))))
		} else {
			d.regionSize = size(d.Message, group(1), "")
			d.regions = min(d.regions+d.regionSize, mostBytes)
		}
	}
	d.unread = append(d.unread[:0], text[before:]...)
}

func (d *dump) total(which *regexp.Regexp) units.Bytes {
	if found := d.totals[which]; found != nil {
		return size(d.Message, found[1], found[2])
	}
	return 0
}

func (d *dump) addChunk(isFree bool, length units.Bytes, operator string) {
	part := &d.listed.Live
	switch {
	case isFree && length == d.regionSize:
		part, d.largestHole = &d.listed.IdleCache, max(d.largestHole, length)
	case isFree:
		part, d.largestHole = &d.listed.Pinned, max(d.largestHole, length)
	case operator != "" && operator != "UNKNOWN":
		if d.holders[operator] == nil {
			d.holders[operator] = &advice.Holder{Source: &operator}
		}
		d.holders[operator].Bytes = min(d.holders[operator].Bytes+length, mostBytes)
		d.holders[operator].Blocks++
	}
	*part = min(*part+length, mostBytes)
}

func (d *dump) finish() *advice.Message {
	d.read(len(d.unread))
	inUse, stated := d.total(inUseTotal), d.total(poolTotal)
	d.Limit = d.total(limit)
	near := func(x, y units.Bytes) bool { return max(x-y, y-x) <= d.Slack }
	listed := d.listed.Live + d.listed.Pinned + d.listed.IdleCache
	switch pool := cmp.Or(stated, d.regions); {
	case d.totals[inUseTotal] == nil: // The text ends before the totals, so chunks may be missing.
	case near(d.listed.Live, inUse) && (pool > 0 && near(listed, pool) || pool == 0 && near(listed, d.Limit)):
		d.Pool, d.LargestHole = &d.listed, &d.largestHole
		for _, holder := range d.holders {
			d.Holders = append(d.Holders, *holder)
		}
		slices.SortFunc(d.Holders, func(x, y advice.Holder) int {
			return cmp.Or(cmp.Compare(y.Bytes, x.Bytes), cmp.Compare(*x.Source, *y.Source))
		})
	case cmp.Or(stated, d.Limit) > 0: // With no total, the pool is taken to be preallocated, as it is by default.
		d.Pool = &advice.Parts{Live: inUse, Unseen: max(cmp.Or(stated, d.Limit)-inUse, 0)}
	}
	if p := d.Pool; p != nil && (p.Live+p.Pinned+p.IdleCache+p.Unseen+d.Slack+units.MiB < d.Limit || d.regions > d.regionSize) {
		d.Policy = "bfc:preallocate=false"
	}
	return d.Message
}
