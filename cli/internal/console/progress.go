package console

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

// Bar shows progress, with an estimate, on a terminal, and nothing in a log. Nothing else may be
// written to the console until it is stopped.
type Bar struct {
	total        int
	began        time.Time
	done, reused atomic.Int64 // in ticks; done includes reused
	// Stop removes the bar.
	Stop func()
}

// Progress starts a bar for total units of work, such as runs. With a total of 0, it shows only
// the time that has passed.
func (c *Console) Progress(label string, total int) *Bar {
	p := &Bar{total: total, began: time.Now(), Stop: func() {}}
	if !c.interactive {
		return p
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	p.Stop = func() {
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

func (p *Bar) draw(c *Console, label string, stopping <-chan struct{}) {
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
func (p *Bar) status(elapsed time.Duration) string {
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
func (p *Bar) Advance(share float64) { p.done.Add(int64(share*ticks + 0.5)) }

// Reuse counts a unit that was done before.
func (p *Bar) Reuse() {
	p.reused.Add(ticks)
	p.done.Add(ticks)
}

// During shows that work of unknown length is going on.
func During[T any](c *Console, label string, work func() (T, error)) (T, error) {
	defer c.Progress(label, 0).Stop()
	return work()
}

// Drawing shows that plots are being drawn.
func (c *Console) Drawing(work func() error) error {
	defer c.Progress("drawing plots", 0).Stop()
	return work()
}

// Stages shows a bar for each stage of an experiment. It is a scenarios.Progress.
type Stages struct {
	*Bar
	// Runs counts the runs of the stages so far.
	Runs int

	console *Console
}

// Stages returns a display that has no stage yet.
func (c *Console) Stages() *Stages { return &Stages{console: c} }

// Begin ends the present stage, and starts the next.
func (s *Stages) Begin(stage string, runs int) {
	s.End(true)
	s.Bar, s.Runs = s.console.Progress(stage, runs), s.Runs+runs
}

// End removes the bar and, if its stage has succeeded, says how many of its runs were reused.
func (s *Stages) End(succeeded bool) {
	if s.Bar == nil {
		return
	}
	s.Stop()
	if reused := s.reused.Load() / ticks; reused > 0 && succeeded {
		s.console.Notef("reused %d of %d runs, which an earlier sweep had finished", reused, s.total)
	}
}
