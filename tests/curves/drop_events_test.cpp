// The direction and scale of a curve, and what goes wrong after its drop.

#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <utility>

#include "abrupt/core/error.hpp"
#include "abrupt/curves/drops.hpp"
#include "curves/made_up_curves.hpp"

namespace abrupt {
namespace {

using made_up::logistic;
using made_up::sampled;

/// A curve that goes from `before` to `after` around step 600.
Curve stepping_curve(std::string metric, double before, double after) {
  Curve curve = sampled(2000, 10, [&](double step) { return std::lerp(after, before, logistic(step, 600, 15)); });
  curve.metric = std::move(metric);
  return curve;
}

/// A loss that drops from 2.3 to 0.1 at step 600, and follows `later` from step `onset` on.
template <class Function>
Curve loss_until(double onset, Function later) {
  return sampled(5000, 10,
                 [&](double step) { return step < onset ? 0.1 + 2.2 * logistic(step, 600, 15) : later(step); });
}

TEST(CurveDirection, FollowsFromTheNameWhateverTheCurveDoes) {
  for (const char* name : {"accuracy", "val_acc", "eval/Accuracy", "valAcc", "acc@1", "Acc5", "top1", "eval_f1",
                           "mAP50", "exact_match", "rollout/ep_rew_mean", "rewards/chosen", "rougeL"}) {
    EXPECT_EQ(find_events(stepping_curve(name, 0.9, 0.1)).direction, Direction::up) << name;
  }
  for (const char* name : {"loss", "Val Loss", "top1_error", "loss_iou", "reward_loss", "eval_wer", "trainPPL"}) {
    EXPECT_EQ(find_events(stepping_curve(name, 0.1, 0.9)).direction, Direction::down) << name;
  }
}

TEST(CurveDirection, FollowsFromTheShapeIfTheNameDoesNotTell) {
  for (const char* name : {"", "value", "accumulated", "glossary"}) {
    for (const auto& [before, after] : {std::pair{0.1, 0.9}, {0.9, 0.1}, {-200.0, 300.0}}) {
      const auto drops = find_drops(stepping_curve(name, before, after));
      ASSERT_EQ(drops.size(), 1) << name << " from " << before;
      EXPECT_NEAR(drops[0].step, 600, 2);
      EXPECT_NEAR(drops[0].after, after, 0.01 * std::abs(after - before));
    }
  }
}

TEST(CurveDirection, IsDownForAnUnnamedLossThatDropsAndThenDiverges) {
  Curve curve = loss_until(1500, [](double) { return 50.0; });
  curve.metric = "";
  const CurveEvents events = find_events(curve);
  EXPECT_EQ(events.direction, Direction::down);
  EXPECT_EQ(events.drops.size(), 1);
  EXPECT_TRUE(events.divergence);
}

TEST(CurveDirection, MustBeGivenIfARiseMayBeAJumpOrADivergence) {
  Curve curve = sampled(5000, 10, [](double step) { return step < 2000 ? 1 + 2 * std::exp(-step / 200) : 8; });
  curve.metric = "value";
  EXPECT_THROW(find_events(curve), InputError);
  EXPECT_TRUE(find_events(curve, Direction::down).divergence);
  EXPECT_EQ(find_drops(curve, Direction::up).size(), 1);
}

TEST(CurveDirection, ThatIsGivenWins) {
  EXPECT_TRUE(find_drops(stepping_curve("accuracy", 0.1, 0.9), Direction::down).empty());
  EXPECT_EQ(find_drops(stepping_curve("loss", 0.1, 0.9), Direction::up).size(), 1);
}

TEST(CurveScale, AnAccuracyInPercentHasTheDropsOfTheFraction) {
  for (const char* name : {"accuracy", "top1", "solved (%)", ""}) {
    EXPECT_TRUE(find_drops(stepping_curve(name, 1, 2)).empty()) << name;
    EXPECT_EQ(find_drops(stepping_curve(name, 1, 12)).size(), 1) << name;
  }
  EXPECT_TRUE(find_drops(stepping_curve("accuracy (%)", 0.1, 0.9)).empty());
}

TEST(CurveScale, ARewardIsJudgedByItsRatio) { EXPECT_EQ(find_drops(stepping_curve("reward", 1, 2)).size(), 1); }

TEST(Divergence, IsNamedAndLeavesTheDropAsItWasBefore) {
  const Drop alone = find_drops(loss_until(5001, [](double) { return 0.0; })).at(0);
  for (const auto& [onset, level] : {std::pair{1000, 2.3}, {800, 6.0}, {1500, 1e30}, {4900, 6.0}}) {
    const CurveEvents events = find_events(loss_until(onset, [after = level](double) { return after; }));
    ASSERT_EQ(events.drops.size(), 1) << onset;
    EXPECT_EQ(events.drops[0].step, alone.step);
    EXPECT_NEAR(events.drops[0].after, 0.1, 0.01);
    const Divergence divergence = events.divergence.value_or(Divergence());
    EXPECT_EQ(divergence.step, onset);
    EXPECT_NEAR(divergence.before, 0.1, 0.01);
    EXPECT_EQ(divergence.after, level);
  }
}

TEST(Divergence, MayBeSlowIfItUndoesADrop) {
  const CurveEvents events = find_events(loss_until(1000, [](double step) { return step / 1000 - 0.9; }));
  ASSERT_EQ(events.drops.size(), 1);
  EXPECT_NEAR(events.drops[0].step, 600, 10);
  EXPECT_TRUE(events.divergence);
}

TEST(Divergence, OfAnAccuracyIsItsCollapse) {
  Curve curve = loss_until(1500, [](double) { return 2.3; });
  curve.metric = "accuracy";
  for (double& value : curve.values) value = 100 - 40 * value;
  const CurveEvents events = find_events(curve);
  EXPECT_EQ(events.drops.size(), 1);
  const Divergence divergence = events.divergence.value_or(Divergence());
  EXPECT_EQ(divergence.step, 1500);
  EXPECT_NEAR(divergence.before, 96, 1e-6);
  EXPECT_NEAR(divergence.after, 8, 1e-6);
}

TEST(Divergence, NeedsNoDrop) {
  const auto decay = [](double step) { return 3 + 8 / std::sqrt(1 + step / 20); };
  const auto collapsing = [&](double step) { return step < 3000 ? decay(step) : 7.5; };
  EXPECT_EQ(find_events(sampled(5000, 10, collapsing)).divergence.value_or(Divergence()).step, 3000);
  EXPECT_TRUE(find_events(sampled(500, 10, [](double step) { return std::exp(step / 20); })).divergence);
}

TEST(Divergence, IsNotOverfittingAHumpASpikeOrANewDataset) {
  const auto decay = [](double step) { return 1 + 2 * std::exp(-step / 200); };
  const auto diverges = [](const auto& loss) { return find_events(sampled(5000, 10, loss)).divergence.has_value(); };
  EXPECT_FALSE(diverges([&](double step) { return decay(step) + step / 4000; }));
  EXPECT_FALSE(diverges([](double step) { return 20 - 16 * std::exp(-step / 300); }));
  EXPECT_FALSE(diverges([&](double step) { return step > 3000 && step < 4000 ? 9 : decay(step); }));
  EXPECT_FALSE(diverges([&](double step) { return step == 5000 ? 9 : decay(step); }));
  EXPECT_FALSE(diverges([&](double step) { return decay(step) + (step > 3000 ? 0.2 : 0); }));
}

TEST(LongSpike, EndsInADropOnlyIfTheCurveFallsFarBelowWhereItHadBeen) {
  const auto resuming_at = [](double factor) {
    return sampled(20'000, 20, [=](double step) {
      return step < 1000 ? 1 : step < 3000 ? 6 : factor * std::sqrt(3000 / step);
    });
  };
  EXPECT_TRUE(find_drops(resuming_at(1)).empty());
  EXPECT_EQ(find_drops(resuming_at(0.1)).size(), 1);
}

TEST(LongSpike, DoesNotHideTheDropBeforeIt) {
  for (const double end : {900, 1150, 3000}) {
    const CurveEvents events = find_events(loss_until(800, [&](double step) { return step < end ? 2.3 : 0.1; }));
    ASSERT_EQ(events.drops.size(), 1) << end;
    EXPECT_NEAR(events.drops[0].step, 600, 2);
    EXPECT_FALSE(events.divergence);
  }
}

}  // namespace
}  // namespace abrupt
