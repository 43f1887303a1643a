package engine

import (
	"math/bits"

	"github.com/allocsim/allocsim/internal/slots"
	"github.com/allocsim/allocsim/units"
)

// latencyBits is how many leading bits of a latency choose its bucket: 6 keeps it within 3.2%.
const latencyBits = 6

// latencies is a histogram of the time that allocations stalled the host.
type latencies struct {
	count int64
	// buckets holds only the stalls above 0, so the usual allocation costs one increment.
	buckets []latencyBucket
	stalled int64
}

type latencyBucket struct {
	count   int64
	longest units.Nanos
}

func (l *latencies) addStall(stall units.Nanos) {
	shift := max(bits.Len64(uint64(stall))-latencyBits, 0)
	index := shift<<(latencyBits-1) + int(stall>>shift)
	bucket := slots.At(&l.buckets, int32(index))
	bucket.count++
	bucket.longest = max(bucket.longest, stall)
	l.stalled++
}

// percentile returns the stall that percent of the allocations do not exceed, by nearest rank.
func (l *latencies) percentile(percent int64) units.Nanos {
	rank := (l.count*percent+99)/100 - (l.count - l.stalled)
	var stall units.Nanos
	for i := 0; rank > 0; i++ {
		rank -= l.buckets[i].count
		stall = l.buckets[i].longest
	}
	return stall
}
