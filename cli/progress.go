package cli

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/allocsim/allocsim/internal/plaintext"
)

const (
	// ticks is the bar's steps for one unit of work.
	ticks = 1 << 20
	// patience is how long work goes on before it gets a bar.
	patience = 400 * time.Millisecond
)

// progress is a bar with an estimate on a terminal, and nothing in a log. It is a sweep.Progress.
// Nothing else may be written to the console until it is stopped.
type progress struct {
	total        int
	began        time.Time
	done, reused atomic.Int64 // in ticks; done includes reused
	// stop removes the bar.
	stop func()
}

// progress starts a bar for total units of work, such as runs. With a total of 0, it shows only
// the time that has passed.
func (c *console) progress(label string, total int) *progress {
	p := &progress{total: total, began: time.Now(), stop: func() {}}
	if !c.interactive {
		return p
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	p.stop = func() {
		close(stopping)
		<-stopped
	}
	go func() {
		defer close(stopped)
		select {
		case <-time.After(patience):
			p.draw(c, plaintext.Line(label), stopping)
		case <-stopping:
		}
	}()
	return p
}

func (p *progress) draw(c *console, label string, stopping <-chan struct{}) {
	const refresh = 150 * time.Millisecond
	var style mpb.BarFillerBuilder = mpb.BarStyle()
	if p.total == 0 {
		style = mpb.NopStyle()
	}
	bars := mpb.New(mpb.WithOutput(c.err), mpb.WithWidth(40), mpb.WithRefreshRate(refresh))
	// One tick more than the work, so that the bar ends only when it is removed.
	bar := bars.New(int64(p.total)*ticks+1, style,
		mpb.PrependDecorators(decor.Name(label)),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return p.status(time.Since(p.began)) })))
	defer bars.Wait()
	defer bar.Abort(true)
	for {
		bar.SetCurrent(min(p.done.Load(), int64(p.total)*ticks))
		select {
		case <-time.After(refresh):
		case <-stopping:
			return
		}
	}
}

// status estimates from the work of this process alone, since reused runs took it no time.
func (p *progress) status(elapsed time.Duration) string {
	if p.total == 0 {
		return elapsed.Truncate(time.Second).String()
	}
	done := p.done.Load()
	text := fmt.Sprintf("%d/%d", (done+ticks/100)/ticks, p.total)
	if worked := done - p.reused.Load(); worked > 0 {
		left := float64(elapsed) * float64(max(0, int64(p.total)*ticks-done)) / float64(worked)
		text += ", about " + (time.Duration(left) + time.Second).Truncate(time.Second).String() + " left"
	}
	return text
}

// Advance counts a share of one unit as done.
func (p *progress) Advance(share float64) { p.done.Add(int64(share*ticks + 0.5)) }

// Reuse counts a unit that was done before.
func (p *progress) Reuse() {
	p.reused.Add(ticks)
	p.done.Add(ticks)
}

// during shows that work of unknown length is going on.
func (c *console) during(label string, work func() error) error {
	defer c.progress(label, 0).stop()
	return work()
}
