package slots

// State says what a slot holds at some point of a trace.
type State uint8

// The states. A block is Pending from the request of its free until the free completes.
const (
	Vacant State = iota
	Allocated
	Pending
	Reserved
)

func (s State) String() string {
	return [...]string{"vacant", "allocated", "waiting for its free to complete", "reserved"}[s]
}
