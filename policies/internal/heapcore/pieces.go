package heapcore

import (
	"fmt"

	"github.com/allocsim/allocsim/units"
)

// mostPieces bounds the address ranges or physical handles of one pool. Each costs the simulator
// time and memory, and a single large request could otherwise ask for billions.
const mostPieces = 1 << 20

// CheckPieces refuses a pool that would be cut into too many pieces, whose size is set by cause.
// The error is not hw.ErrOutOfMemory, since the device itself might have room.
func CheckPieces(pool, piece units.Bytes, cause string) error {
	if pool/piece <= mostPieces {
		return nil
	}
	return fmt.Errorf("a pool of %v in pieces of %v (%s) is %d pieces, and at most %d can be simulated",
		pool, piece, cause, int64(pool/piece), mostPieces)
}
