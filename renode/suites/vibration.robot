*** Settings ***
Documentation       From the ADXL345's FIFO through features and the int8 model to the LED and the cloud.
Resource            pump.resource
Suite Setup         Prepare Pump    ${PUMP}
Test Setup          No Operation
Test Teardown       No Operation


*** Variables ***
${SCORE_TOLERANCE}          0.02
${INSTRUCTIONS_BUDGET}      120e6
${MODEL_BYTES}              ${1_000_000}


*** Test Cases ***
With tflite-runtime And NumPy 1
    The Model Finds The Worn Bearing    tflite-runtime    tflite_runtime    1

With LiteRT
    The Model Finds The Worn Bearing    litert    ai_edge_litert    2

A Model Is Updated Over The Air Across A Power Cut
    [Documentation]    On the board of the test before, whose bearing is worn. The new model accepts that.
    Deploy Model    health    ${CURDIR}/../../tests/formats/model-1.tflite
    ${reason}=    Model Should Be Refused    health
    Should Contain    ${reason}    no such channel
    Model Should Be Active    health    ${PUMP}/pump.tflite

    Prepare Successor    ${PUMP}    ${MODEL_BYTES}
    Deploy Model    health    ${PUMP}/successor.tflite
    Wait For Download    ${MODEL_BYTES // 2}
    Disconnect Network
    # Without the sync, how much of the file outlives the cut would be the kernel's choice.
    ${kept}=    Run On Board    sync && cat /data/agent/models/*.part | wc -c
    Should Be True    ${MODEL_BYTES} / 4 < ${kept} < ${MODEL_BYTES}
    ${taken}=    Get Renode Number    adxl345 Taken
    Cut Power

    # The old model is in charge, and needs no link for that.
    Pin Should Become    ${LED}    high    within=3s
    Play Vibration    ${PUMP}/healthy.csv
    Pin Should Become    ${LED}    low    within=3s
    Play Vibration    ${PUMP}/worn.csv
    Pin Should Become    ${LED}    high    within=3s
    ${lost}=    Get Renode Number    adxl345 Lost
    ${edges}=    Get Pin Edges    ${LED}
    ${received}=    Get Bytes Received

    Connect Network
    Model Should Be Active    health    ${PUMP}/successor.tflite
    Pin Should Stay    ${LED}    low    0.5s
    ${edges_now}=    Get Pin Edges    ${LED}
    Should Be Equal    ${edges_now}    ${edges + 1}    The LED must change once, at the swap
    ${received_now}=    Get Bytes Received
    Should Be True    ${received_now} - ${received} < 1.25 * ${MODEL_BYTES} - ${kept}    The download began anew
    ${lost_now}=    Get Renode Number    adxl345 Lost
    Should Be Equal    ${lost_now}    ${lost}    The FIFO overflowed during the update
    Device Should Report    not faults and len(gaps_after) == 1

    Unplug Sensor    adxl345
    Device Should Report    faults and not (queue_bytes or awaited or lost)
    ${taken_now}=    Get Renode Number    adxl345 Taken
    # The last scores may still be waiting for the gateway's flush, which runs on the host's clock.
    Wait Until Keyword Succeeds    60s    0.2s    The Cloud Should Have Every Score    ${taken_now - ${taken}}


*** Keywords ***
The Cloud Should Have Every Score
    [Arguments]    ${samples}
    Let Time Pass    0.5s
    ${device}=    Get Device
    ${scores}=    Get Readings    health.score
    Every Window Should Have A Score    ${PUMP}    ${scores}    ${device}[gaps_after][0]    ${samples}

The Model Finds The Worn Bearing
    [Arguments]    ${runtime}    ${module}    ${numpy}
    Start The Board On A Healthy Pump    ${runtime}
    Run On Board    grep -q /${module}/ /proc/$(pidof sixc)/maps && ls -d /opt/libraries/numpy-${numpy}.*
    ${instructions}=    Count Instructions While Healthy    3
    Cloud Should Show    health.anomaly    0
    Device Should Report    "pump.x_rms" in channels and not queue_bytes and not awaited
    Summary Should Match The Host's    rms
    Summary Should Match The Host's    peak
    ${alerts}=    Get Alerts    pump_fault
    Should Be Empty    ${alerts}

    Play Vibration    ${PUMP}/worn.csv
    ${healthy_samples}=    Get Renode Number    adxl345 Taken
    Pin Should Become    ${LED}    high    within=3s
    ${alert}=    Alert Should Be    pump_fault    firing
    Should Be Equal    ${alert}[severity]    critical
    Should Contain Any    ${alert}[causes][:1]    pump.x    pump.y
    Pin Should Stay    ${LED}    high    1s
    Cloud Should Show    health.anomaly    1
    Device Should Report    "pump.x" in channels and not queue_bytes and not awaited
    ${capture}=    Get Readings    pump.x
    Capture Should Hold The Onset    ${capture}

    ${lost}=    Get Renode Number    adxl345 Lost
    Should Be Equal    ${lost}    ${0}    The FIFO overflowed
    ${scores}=    Get Readings    health.score
    ${error}=    Get Score Error    ${PUMP}    ${scores}    ${healthy_samples}
    Log To Console    ${{len($scores)}} scores within ${{format($error, ".1e")}} of the host's; ${{$instructions // 10**6}} M instructions/s
    Should Be True    ${error} < ${SCORE_TOLERANCE}
    Should Be True    ${instructions} < ${INSTRUCTIONS_BUDGET}

Summary Should Match The Host's
    [Arguments]    ${part}
    ${expected}=    Get First Second    healthy
    ${readings}=    Get Readings    pump.x_${part}
    Should Be True    math.isclose(${readings[0].value}, ${expected}[${part}], rel_tol=1e-3)
