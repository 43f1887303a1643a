package console

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConsoleNeutralisesText(t *testing.T) {
	const text = "a\x1b[2J\u009b\u202e\nb"
	var out bytes.Buffer
	c := New(&out, &out)
	c.Printf("%s", text)
	c.Warn(text, text)
	c.Columns([][]string{{text, "x"}})
	const shown = `a\x1b[2J\u009b\u202e\nb`
	assert.Equal(t, shown+"\nwarning: "+shown+"\n"+shown+"  x\n", out.String())

	out.Reset()
	require.NoError(t, c.JSON(text+"<\xe9"))
	assert.Equal(t, `"a\u001b[2J\u009b\u202e\nb<\\xe9"`+"\n", out.String())
}

func TestTheEstimateLeavesOutReusedRuns(t *testing.T) {
	p := &Bar{total: 10}
	for range 4 {
		p.Reuse()
	}
	assert.Equal(t, "4/10", p.status(time.Second))
	p.Advance(1)
	p.Advance(1)
	assert.Equal(t, "6/10, about 21s left", p.status(10*time.Second))
}

func TestGrouped(t *testing.T) {
	for count, want := range map[int]string{0: "0", 999: "999", 1000: "1,000", -123456: "-123,456", 1234567: "1,234,567"} {
		assert.Equal(t, want, Grouped(count))
	}
}
