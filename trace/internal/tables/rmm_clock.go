package tables

import (
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/units"
)

const (
	oneHour = 3600 * units.Second
	oneDay  = 24 * oneHour
	// longestStepBack is how far a clock may be behind the row before, as between threads or at the
	// end of summer time, before the row is taken to be of the next day.
	longestStepBack = 2 * oneHour
)

// dayClock turns the times of day in a log into times that never fall.
type dayClock struct {
	started bool
	// day is the midnight before the last row, whose time was last; now is the latest time so far.
	day, last, now units.Nanos
}

func (c *dayClock) advance(timeOfDay units.Nanos, rows *table.Reader) units.Nanos {
	const lateRow = 60 * units.Second
	switch step := timeOfDay - c.last; {
	case !c.started:
	case step < -longestStepBack:
		c.day += oneDay
		rows.Note("The time of day starts again, which was taken for midnight", rows.Row())
	case step > oneDay-lateRow:
		c.day -= oneDay
	}
	c.started, c.last = true, timeOfDay
	if c.day+timeOfDay < c.now {
		rows.Note("Time runs backwards, as it can between threads; such rows keep their place and take the time of the row before", rows.Row())
	}
	c.now = max(c.now, c.day+timeOfDay)
	return c.now
}

// parseTimeOfDay reads HH:MM:SS and a fraction after a point, a comma or, as RMM wrote before
// release 21.06, a colon.
func parseTimeOfDay(text []byte) (units.Nanos, bool) {
	var fields [4]units.Nanos
	var digits [4]int
	field := 0
	for _, b := range text {
		switch {
		case b >= '0' && b <= '9' && digits[field] < 9:
			fields[field] = 10*fields[field] + units.Nanos(b-'0')
			digits[field]++
		case digits[field] > 0 && (b == ':' && field < 3 || field == 2 && (b == '.' || b == ',')):
			field++
		default:
			return 0, false
		}
	}
	for ; digits[3] < 9; digits[3]++ {
		fields[3] *= 10
	}
	valid := digits[2] > 0 && fields[0] < 24 && fields[1] < 60 && fields[2] <= 60
	return ((fields[0]*60+fields[1])*60+fields[2])*units.Second + fields[3], valid
}
