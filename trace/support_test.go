package trace_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/trace"
)

// fileWith writes content to a new file of the given name.
func fileWith(tb testing.TB, name, content string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	require.NoError(tb, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func contentOf(tb testing.TB, path string) string {
	tb.Helper()
	data, err := os.ReadFile(path)
	require.NoError(tb, err)
	return string(data)
}

func mustOpen(t require.TestingT, path string) *trace.Trace {
	opened, err := trace.Open(path, trace.Options{})
	require.NoError(t, err)
	return opened
}

func openText(tb testing.TB, content string) *trace.Trace {
	tb.Helper()
	return mustOpen(tb, fileWith(tb, "trace.csv", content))
}

// requireRefused checks that opening content fails with the file's name and the given words.
func requireRefused(tb testing.TB, content, words string) {
	tb.Helper()
	path := fileWith(tb, "bad.csv", content)
	_, err := trace.Open(path, trace.Options{})
	require.ErrorContains(tb, err, path+": ")
	require.ErrorContains(tb, err, words)
}

// resaved returns a trace as it reads back from path.
func resaved(t require.TestingT, original *trace.Trace, path string) *trace.Trace {
	_, err := trace.Save(original, path)
	require.NoError(t, err)
	return mustOpen(t, path)
}

// spelledEvent is an event with names in place of the slots and indexes, which a format may renumber.
type spelledEvent struct {
	trace.Event
	ID      string
	Detail  trace.Work
	Touches []string
}

func spelled(t require.TestingT, opened *trace.Trace) []spelledEvent {
	names := map[trace.Slot]string{}
	for i, block := range opened.Start.Blocks {
		if names[trace.Slot(i)] = block.ID; block.ID == "" {
			names[trace.Slot(i)] = "old" + strconv.Itoa(i)
		}
	}
	var events []spelledEvent
	requests := len(opened.Start.Blocks)
	for batch, err := range opened.Batches() {
		require.NoError(t, err)
		for i, e := range batch.Events {
			event := spelledEvent{Event: e}
			switch e.Op {
			case trace.Alloc, trace.Reserve:
				if names[e.Slot] = strconv.Itoa(requests); batch.IDs != nil && batch.IDs[i] != "" {
					names[e.Slot] = batch.IDs[i]
				}
				requests++
				fallthrough
			case trace.Free, trace.FreeRequest, trace.FreeComplete, trace.Claim, trace.Release:
				event.ID = names[e.Slot]
			default:
			}
			if work := batch.WorkOf(&e); work != nil {
				for _, slot := range work.Buffers {
					event.Touches = append(event.Touches, names[slot])
				}
				event.Detail = *work
			}
			event.Slot, event.Work, event.Detail.Buffers = 0, 0, nil
			events = append(events, event)
		}
	}
	return events
}

// outline gives each event as "op id size @time", without the parts that it lacks.
func outline(t require.TestingT, opened *trace.Trace) []string {
	var lines []string
	for _, e := range spelled(t, opened) {
		line := e.Op.String()
		if e.ID != "" {
			line += " " + e.ID
		}
		if e.Op == trace.Alloc || e.Op == trace.Reserve {
			line += fmt.Sprintf(" %d", int64(e.Size))
		}
		if e.Time != 0 {
			line += fmt.Sprintf(" @%d", int64(e.Time))
		}
		lines = append(lines, line)
	}
	return lines
}
