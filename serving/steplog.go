package serving

import (
	"bufio"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/allocsim/allocsim/sim/result"
)

// stepLog writes each step as docs/kv-cache.md describes. A nil log does nothing.
type stepLog struct {
	*setup
	out *bufio.Writer
	// The lines of the present step. Preemptions are listed first, although they happen among the others.
	preemptions, others, finishes []byte
	// before is the totals at the end of the last step.
	before result.KVTotals
}

func newStepLog(s *setup) *stepLog { return &stepLog{setup: s, out: bufio.NewWriterSize(s.Log, 1<<16)} }

func (l *stepLog) preempted(r *request) {
	if l != nil {
		l.preemptions = append(appendFields(l.preemptions, 'P', int64(r.id)), '\n')
	}
}

// continued takes a running request that had this many blocks before the step.
func (l *stepLog) continued(r *request, had int) {
	if l != nil {
		l.scheduled('R', r, r.blocks[had:])
	}
}

func (l *stepLog) admitted(r *request) {
	if l != nil {
		hits := r.computed / l.Settings.BlockSize
		l.scheduled('A', r, r.blocks[:hits], r.blocks[hits:])
	}
}

func (l *stepLog) scheduled(kind byte, r *request, lists ...[]blockID) {
	l.others = appendFields(l.others, kind, int64(r.id), int64(r.scheduled))
	for _, ids := range lists {
		l.others = appendIDs(l.others, slices.Values(ids))
	}
	l.others = append(l.others, '\n')
}

func (l *stepLog) finished(r *request) {
	if l != nil {
		l.finishes = append(appendFields(l.finishes, 'F', int64(r.id)), '\n')
	}
}

func (l *stepLog) end(tick int64, used usage) error {
	if l == nil {
		return nil
	}
	now, before := &l.row.KVTotals, &l.before
	text := append(appendFields(l.out.AvailableBuffer(), 'S', tick), '\n')
	text = append(append(append(text, l.preemptions...), l.others...), l.finishes...)
	text = appendFields(text, 'U', int64(used.held)/int64(l.Settings.BlockSize),
		now.EvictedBlocks-before.EvictedBlocks, now.PrefixQueries-before.PrefixQueries, now.PrefixHits-before.PrefixHits)
	l.preemptions, l.others, l.finishes, l.before = l.preemptions[:0], l.others[:0], l.finishes[:0], *now
	_, err := l.out.Write(append(text, '\n'))
	return logFailure(err)
}

func (l *stepLog) close(free iter.Seq[blockID]) error {
	_, _ = l.out.Write(append(appendIDs([]byte("Q"), free), '\n')) // Flush repeats its error.
	return logFailure(l.out.Flush())
}

func logFailure(err error) error {
	if err != nil {
		return fmt.Errorf("write the log of the steps: %w", err)
	}
	return nil
}

func appendFields(text []byte, kind byte, numbers ...int64) []byte {
	text = append(text, kind)
	for _, n := range numbers {
		text = strconv.AppendInt(append(text, ' '), n, 10)
	}
	return text
}

// appendIDs writes a field of ids. Those that rise or fall by one are joined from the left, as in 3-7,9-8.
func appendIDs(text []byte, ids iter.Seq[blockID]) []byte {
	separator, first, last := byte(' '), noBlock, noBlock
	flush := func() {
		text, separator = strconv.AppendInt(append(text, separator), int64(first), 10), ','
		if last != first {
			text = strconv.AppendInt(append(text, '-'), int64(last), 10)
		}
	}
	for id := range ids {
		switch {
		case first == noBlock:
			first = id
		case id == last+1 && last >= first, id == last-1 && last <= first:
		default:
			flush()
			first = id
		}
		last = id
	}
	if first == noBlock {
		return append(text, " ."...)
	}
	flush()
	return text
}
