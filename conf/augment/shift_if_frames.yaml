# augment=shift where the agent sees frames, and otherwise augment=none.
name: ${when:${oc.select:env.pixels,${env.name}},[true,pendulum],shift,none}
_target_: worldsweep.augment.${when:${.name},shift,shift.Shift,base.Augmentation}
