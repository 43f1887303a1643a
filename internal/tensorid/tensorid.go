// Package tensorid spells the id of a model's tensor in a trace: "t12:conv/output".
//
// Names may be empty or repeated, and TensorFlow Lite Micro's planner breaks ties by number. The
// number is part of the id so that it lasts through every format that the trace is converted to.
package tensorid

import (
	"strconv"
	"strings"
)

// Format returns the id of the tensor with a number and a name.
func Format(number int, name string) string {
	id := "t" + strconv.Itoa(number)
	if name = strings.TrimSpace(name); name != "" {
		id += ":" + name
	}
	return id
}

// Number returns the number in an id, if it is a tensor's.
func Number(id string) (int, bool) {
	head, _, _ := strings.Cut(id, ":")
	digits, found := strings.CutPrefix(head, "t")
	number, err := strconv.ParseUint(digits, 10, 31)
	return int(number), found && err == nil
}
