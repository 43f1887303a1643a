package options

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/allocsim/allocsim/units"
)

func TestAxesFollowTheTags(t *testing.T) {
	type tagged struct {
		Switch  bool        `option:"switch"`
		Mode    string      `option:"mode" choices:"a,b"`
		Few     int         `option:"few" min:"-2" max:"2"`
		Share   float64     `option:"share" min:"0" max:"1"`
		Size    units.Bytes `option:"size" min:"1" tune:"3KiB..100KiB"`
		Count   uint8       `option:"count" max:"255"`
		Period  units.Nanos `option:"period" tune:"1us, 1ms"`
		Open    int         `option:"open" min:"0"`
		Name    string      `option:"name"`
		Held    bool        `option:"held" tune:"-"`
		Outside int         `option:"outside" max:"4" tune:"1..8"`
		Turned  int         `option:"turned" tune:"8..1"`
	}
	got := map[string]string{}
	for _, axis := range Axes(tagged{Share: 0.5, Size: 16 * units.KiB}) {
		got[axis.Key] = fmt.Sprint(axis.Values, axis.Near(2), axis.Obstacle)
	}
	assert.Equal(t, map[string]string{
		"switch":  "[false true] []",
		"mode":    "[a b] []",
		"few":     "[-2 -1 0 1 2] [-1 1]",
		"share":   "[0 0.125 0.25 0.375 0.5 0.625 0.75 0.875 1] [0.46875 0.53125]",
		"size":    "[3 KiB 4 KiB 8 KiB 16 KiB 32 KiB 64 KiB 100 KiB] [12 KiB 20 KiB]",
		"count":   "[0 1 2 4 8 16 32 64 128 255] [1]",
		"period":  fmt.Sprint([]any{units.Microsecond, units.Millisecond}, []any{}),
		"open":    "[] []no min and max, and no tune tag",
		"name":    "[] []no choices, and no tune tag",
		"held":    "[] []declared not to be tuned",
		"outside": "[] []bad bounds: 8 is above the maximum, 4",
		"turned":  "[] []bad bounds: 8 is above 1",
	}, got)
}

func FuzzSpan(f *testing.F) {
	f.Add(0.0, 1.0, false)
	f.Add(0.0, 9e18, true)
	f.Add(-1e308, 1e308, false)
	f.Add(1e18, 1e18+1024, true)
	f.Fuzz(func(t *testing.T, low, high float64, whole bool) {
		sample := span{low, high, whole}.sample()
		assert.IsIncreasing(t, sample)
		assert.Less(t, len(sample), 2200, "at most one for each power of two")
	})
}
