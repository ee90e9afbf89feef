package globallimit

import (
	"flag"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(session *testing.M) {
	// Defaults that the command line can still override.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(session.Run())
}

func total(shares []int) (sum int) {
	for _, share := range shares {
		sum += share
	}
	return sum
}

func TestDivide(t *testing.T) {
	for name, c := range map[string]struct {
		whole       int
		wants, want []int
	}{
		"alone":                        {100, []int{0}, []int{100}},
		"all idle":                     {100, []int{0, 0, 0, 0}, []int{25, 25, 25, 25}},
		"uneven":                       {100, []int{100, 80, 20, 10, 2}, []int{34, 33, 21, 10, 2}},
		"one wants it all":             {100, []int{0, 0, 100, 0, 0}, []int{1, 1, 96, 1, 1}},
		"spare":                        {100, []int{40, 10, 0}, []int{57, 25, 18}},
		"too few for one each":         {2, []int{1, 0, 2, 2}, []int{1, 0, 1, 0}},
		"spare goes to who has none":   {3, []int{1, 0, 0, 0}, []int{1, 1, 1, 0}},
		"those who want come before":   {1, []int{0, 0, 1}, []int{0, 0, 1}},
		"nobody is left to share with": {100, nil, nil},
	} {
		if got := divide(c.whole, c.wants); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestFillIsDealingOneUnitAtATime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole, needs := rapid.IntRange(0, 200).Draw(t, "whole"), rapid.SliceOfN(rapid.IntRange(0, 60), 1, 20).Draw(t, "needs")
		want, left := make([]int, len(needs)), whole
		for range whole {
			for i, need := range needs {
				if left > 0 && want[i] < need {
					want[i]++
					left--
				}
			}
		}
		if got, spare := fill(whole, needs); !slices.Equal(got, want) || spare != left {
			t.Fatalf("got %v and %d spare, want %v and %d", got, spare, want, left)
		}
	})
}

func drawDemand(t *rapid.T) (whole int, wants []int) {
	whole = rapid.OneOf(rapid.IntRange(1, 200), rapid.Just(int(rateResolution))).Draw(t, "whole")
	return whole, rapid.SliceOfN(rapid.IntRange(0, whole), 1, 40).Draw(t, "wants")
}

func TestDivideGivesOutTheWholeAndWastesLittle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole, wants := drawDemand(t)
		shares, used := divide(whole, wants), 0
		if total(shares) != whole {
			t.Fatalf("%v is not the whole", shares)
		}
		for i, share := range shares {
			if used += min(share, wants[i]); share < min(wants[i], whole/len(wants)) {
				t.Fatalf("pod %d has less than it wants, and less than an equal part: %v", i, shares)
			}
		}
		if possible := min(whole, total(wants)); used*100 < possible*(100-headroomPercent-standbyPercent) {
			t.Fatalf("%v lets %d be used, of %d", shares, used, possible)
		}
	})
}

func TestSteadyStaysNearTheTargetsAndWithinTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole, wants := drawDemand(t)
		targets := divide(whole, wants)
		shares := make([]int, len(targets))
		for i, target := range targets {
			shares[i] = target * rapid.IntRange(96, 104).Draw(t, "percent") / 100
		}
		got := applyDeadband(slices.Clone(targets), shares, whole)
		if total(got) > whole {
			t.Fatalf("%v is more than the whole", got)
		}
		for i, target := range targets {
			if 100*max(got[i]-target, target-got[i]) > deadbandPercent*target {
				t.Fatalf("pod %d has %d, for a target of %d", i, got[i], target)
			}
		}
		if again := applyDeadband(slices.Clone(targets), got, whole); !slices.Equal(again, got) {
			t.Fatalf("%v moved on to %v with no change in demand", got, again)
		}
	})
}
