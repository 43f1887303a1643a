// Package policies holds the allocator policies, and the registry through which a policy from
// another module joins them.
//
// A policy only places blocks. It takes memory from the Driver, which enforces capacity and
// charges time; the simulator derives every common metric. A new policy is an options struct, a
// type with Alloc and Free, and a call of Register. Package heap makes one from a placement rule alone.
package policies

import (
	"errors"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/policies/api"
	"github.com/allocsim/allocsim/policies/internal/cudaasync"
	"github.com/allocsim/allocsim/policies/internal/rmm"
	"github.com/allocsim/allocsim/policies/internal/torch"
	"github.com/allocsim/allocsim/policies/internal/xla"
)

type (
	// Policy is an allocator; see [api.Policy].
	Policy = api.Policy
	// Request asks for a block; see [api.Request].
	Request = api.Request
	// Placement says where a block lies; see [api.Placement].
	Placement = api.Placement
	// Block is a live block; see [api.Block].
	Block = api.Block
	// Trimmer is a policy that can return idle memory to the driver; see [api.Trimmer].
	Trimmer = api.Trimmer
	// Reserver is a policy that tells reservations from allocations; see [api.Reserver].
	Reserver = api.Reserver
	// Restorer is a policy that can resume from a recorded layout; see [api.Restorer].
	Restorer = api.Restorer
	// Toucher is a policy that is told when a kernel uses a block; see [api.Toucher].
	Toucher = api.Toucher
	// FreeWatcher is a policy that is told when a free is requested; see [api.FreeWatcher].
	FreeWatcher = api.FreeWatcher
	// SyncWatcher is a policy that is told when the program has waited for the device; see [api.SyncWatcher].
	SyncWatcher = api.SyncWatcher
	// Site stands for a call stack; see [api.Site].
	Site = api.Site
	// Reporter is a policy that has statistics of its own; see [api.Reporter].
	Reporter = api.Reporter
	// Env is what a policy is given to work with; see [api.Env].
	Env = api.Env
	// Driver gives out device memory; see [api.Driver].
	Driver = api.Driver
	// Host is the simulated process around a policy; see [api.Host].
	Host = api.Host
	// Definition describes a policy whose options are the struct O; see [api.Definition].
	Definition[O any] = api.Definition[O]
	// Traits are what the simulator and the results must know of a policy; see [api.Traits].
	Traits = api.Traits
	// Stats are a policy's own statistics; see [api.Stats].
	Stats = api.Stats
	// ReservationStats are PJRT's statistics of reservations; see [api.ReservationStats].
	ReservationStats = api.ReservationStats
	// BlockPoolStats counts the blocks of a pool of equal blocks; see [api.BlockPoolStats].
	BlockPoolStats = api.BlockPoolStats
)

// ErrRejected marks a request that a policy refuses however much memory there is.
var ErrRejected = api.ErrRejected

func init() {
	Register(torch.CUDA)
	Register(torch.NPU)
	Register(xla.BFC)
	Register(rmm.Pool)
	Register(cudaasync.Pool)
}

// isOutOfMemory tells a refusal for lack of memory from a fault.
func isOutOfMemory(err error) bool { return errors.Is(err, hw.ErrOutOfMemory) }
