// The imports of the world `thallo:plugin`. They exist only inside a built plugin.

/// <reference path="./world.d.ts" />

import * as batch from "thallo:plugin/batch@1.1.0";
import * as calls from "thallo:plugin/calls@1.1.0";
import * as children from "thallo:plugin/children@1.1.0";
import * as clock from "thallo:plugin/clock@1.1.0";
import * as env from "thallo:plugin/env@1.1.0";
import * as followUps from "thallo:plugin/follow-ups@1.1.0";
import * as http from "thallo:plugin/http@1.1.0";
import * as instance from "thallo:plugin/instance@1.1.0";
import * as job from "thallo:plugin/job@1.1.0";
import * as log from "thallo:plugin/log@1.1.0";
import * as poll from "thallo:plugin/poll@1.1.0";
import * as progress from "thallo:plugin/progress@1.1.0";
import * as redis from "thallo:plugin/redis@1.1.0";
import * as secrets from "thallo:plugin/secrets@1.1.0";
import * as signals from "thallo:plugin/signals@1.1.0";
import * as sql from "thallo:plugin/sql@1.1.0";
import * as sqlOnce from "thallo:plugin/sql-once@1.1.0";
import * as state from "thallo:plugin/state@1.1.0";
import * as steps from "thallo:plugin/steps@1.1.0";
import * as tenant from "thallo:plugin/tenant@1.1.0";
import * as workflow from "thallo:plugin/workflow@1.1.0";
import * as streams from "thallo:plugin/streams@1.1.0";

export const host = {
  batch,
  calls,
  children,
  clock,
  env,
  followUps,
  http,
  instance,
  job,
  log,
  poll,
  progress,
  redis,
  secrets,
  signals,
  sql,
  sqlOnce,
  state,
  steps,
  tenant,
  workflow,
  streams,
};

/** @typedef {typeof host} Host */
